"""Weisfeiler-Leman tests: 1-WL, and GD-WL with shortest paths or with RRWP as the distance.

Each test recolours the nodes until the colours are stable, and writes what it sees into a digest. Colours are
ranks among sorted signatures, so the digest does not depend on how nodes are numbered, and two graphs get the
same digest exactly when the test does not tell them apart. Only the structure counts: edges as they are
directed, parallel edges and self-loops, but neither features nor weights.
"""

import hashlib
from collections.abc import Callable, Iterable
from typing import Any, Literal, get_args

import numpy as np
from jaxtyping import Int
from scipy import sparse
from scipy.sparse.csgraph import shortest_path

from gritformer.errors import GritformerError, unknown_name
from gritformer.graphs.topology import as_edge_index
from gritformer.validation import whole

Test = Literal["1wl", "spd", "rrwp"]
Colours = Int[np.ndarray, "nodes"]
Distances = Int[np.ndarray, "nodes nodes"]

# Rounding would tell isomorphic graphs apart, so probabilities are fractions modulo this prime.
PRIME = 2**31 - 1
MAX_NODES = 8192  # for GD-WL, which holds a few n×n tables: about 4 GB at this size


def distinguishes(a: Any, b: Any, test: Test = "rrwp", steps: int = 21) -> bool:
    """Whether the test tells two NetworkX or PyG graphs apart, which proves that they are not isomorphic.

    False proves nothing. `steps` is the number of RRWP channels, the identity included.
    """
    return len(classes([a, b], test, steps)) == 2


def classes(graphs: Iterable[Any], test: Test = "rrwp", steps: int = 21) -> list[list[int]]:
    """The graphs' positions, in groups whose members the test does not tell apart."""
    groups: dict[bytes, list[int]] = {}
    for position, graph in enumerate(graphs):
        groups.setdefault(digest(_adjacency(graph, position), test, steps), []).append(position)
    return list(groups.values())


def digest(adjacency: sparse.csr_array, test: Test, steps: int) -> bytes:
    """All that the test learns about a graph, whose `adjacency` counts the edges from row to column."""
    if test not in get_args(Test):
        raise unknown_name("test", test, get_args(Test))
    steps = whole("steps", steps)
    nodes, record = adjacency.shape[0], _Record()
    if test != "1wl" and nodes > MAX_NODES:
        raise GritformerError(
            f"GD-WL takes graphs of up to {MAX_NODES:,} nodes, and this one has {nodes:,}. Use the test 1wl."
        )
    if nodes and test == "1wl":
        _refine(nodes, lambda colours: record.rank_rows(_neighbourhoods(adjacency, colours)))
    elif nodes:
        distances = _path_lengths(adjacency) if test == "spd" else _walk_kinds(adjacency, steps, record)
        _refine(nodes, lambda colours: record.rank_rows(np.sort(distances * nodes + colours)))
    return record.digest()


class _Record:
    """Replaces values by their ranks, and remembers which values there were and how often."""

    def __init__(self) -> None:
        self._hash = hashlib.sha256()
        self.digest = self._hash.digest

    def rank(self, values: Distances) -> Distances:
        kinds, ranks, counts = np.unique(values, return_inverse=True, return_counts=True)
        self._write(kinds.tobytes(), counts.tobytes())
        return ranks.reshape(values.shape)

    def rank_rows(self, rows: Iterable[np.ndarray]) -> Colours:
        signatures = [row.tobytes() for row in rows]
        ranks = {signature: rank for rank, signature in enumerate(sorted(set(signatures)))}
        colours = np.array([ranks[signature] for signature in signatures], dtype=np.int64)
        self._write(*ranks, np.bincount(colours).tobytes())
        return colours

    def _write(self, *parts: bytes) -> None:
        for part in parts:
            self._hash.update(len(part).to_bytes(8) + part)


def _refine(nodes: int, recolour: Callable[[Colours], Colours]) -> None:
    colours = np.zeros(nodes, dtype=np.int64)
    while (finer := recolour(colours)).max() > colours.max():
        colours = finer


def _neighbourhoods(adjacency: sparse.csr_array, colours: Colours) -> list[np.ndarray]:
    """Each node's colour, then the multiset of its edges' directions and far colours."""
    nodes = len(colours)
    edges = sparse.hstack([adjacency, adjacency.T], format="csr")
    codes = np.concatenate([colours, colours + nodes])[edges.indices].repeat(edges.data)
    rows = np.split(codes, edges.sum(1).cumsum()[:-1])
    return [np.append(own, np.sort(row)) for own, row in zip(colours, rows, strict=True)]


def _path_lengths(adjacency: sparse.csr_array) -> Distances:
    lengths = shortest_path(adjacency, unweighted=True)
    return np.nan_to_num(lengths, posinf=len(lengths)).astype(np.int64)


def _walk_kinds(adjacency: sparse.csr_array, steps: int, record: _Record) -> Distances:
    """A number for each pair that is equal exactly where the vectors P[i, j] are."""
    inverse = np.array([pow(int(degree), PRIME - 2, PRIME) for degree in adjacency.sum(1)])[:, None]
    kinds = power = np.eye(adjacency.shape[0], dtype=np.int64)
    for _ in range(steps - 1):
        power = (adjacency @ power) % PRIME * inverse % PRIME
        kinds = record.rank(kinds * PRIME + power)
    return kinds


def count_edges(edges: Int[np.ndarray, "2 edges"], nodes: int) -> sparse.csr_array:
    """The adjacency matrix that `digest` takes."""
    ends = tuple(edges.astype(np.int32))
    return sparse.csr_array((np.ones(edges.shape[1], dtype=np.int64), ends), shape=(nodes, nodes))


def _adjacency(graph: Any, position: int) -> sparse.csr_array:
    if hasattr(graph, "is_multigraph"):
        number = {node: index for index, node in enumerate(graph)}
        ends = [
            (number[source], number[target]) for source, target in graph.to_directed(as_view=True).edges()
        ]
        return count_edges(np.array(ends, dtype=np.int64).reshape(-1, 2).T, len(number))
    if not hasattr(graph, "edge_index"):
        raise GritformerError(f"Graph {position} is a {type(graph).__name__}. Give NetworkX or PyG graphs.")
    nodes = graph.num_nodes or 0
    edges = as_edge_index([] if graph.edge_index is None else graph.edge_index).numpy(force=True)
    if ((edges < 0) | (edges >= nodes)).any():
        raise GritformerError(f"Graph {position} has an edge to a node outside 0 to {nodes - 1}.")
    return count_edges(edges, nodes)
