"""Relative random walk probabilities: P[i, j] = [I, M, M², …][i, j], exact, for the listed pairs alone.

Powers of M come from one of two methods. The dense one pushes blocks of columns through M, and suits small
graphs and small worlds. The sparse one follows only where the walks go, and suits large graphs where they
stay local. Neither holds anything of size n×n.
"""

from collections.abc import Iterator

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from scipy import sparse
from torch import Tensor

from gritformer.errors import GritformerError
from gritformer.graphs.neighbourhoods import powers_in_blocks
from gritformer.graphs.pairs import Pairs
from gritformer.graphs.topology import Topology
from gritformer.validation import whole

DENSE_BLOCK_ENTRIES = 1 << 22
# Graphs up to this size always take the dense method, without a look at the cost.
SMALL_GRAPH = 512
# Multiply-adds per second on two cores. Only their ratio chooses the method, so the choice is reproducible.
DENSE_RATE, SPARSE_RATE = 8e9, 6e7


def rrwp(
    edge_index: Int[Tensor, "2 edges"],
    num_nodes: int,
    steps: int,
    edge_weight: Float[Tensor, "edges"] | None = None,
    dtype: torch.dtype | None = None,
) -> Float[Tensor, "nodes nodes steps"]:
    """The probability that a walk from node i is at node j after k steps, for k = 0 … steps - 1.

    Edges are directed as listed, parallel edges add up, and a walk ends at a node without out-edges.
    """
    num_nodes, steps = whole("num_nodes", num_nodes), whole("steps", steps)
    if dtype is not None and not dtype.is_floating_point:
        raise GritformerError(f"Probabilities need a float dtype, not {dtype}.")
    edge_index = torch.as_tensor(edge_index)
    weights = None if edge_weight is None else torch.as_tensor(edge_weight, dtype=dtype)
    sizes = torch.tensor([num_nodes], device=edge_index.device)
    topology = Topology.from_edges(edge_index, sizes, weights, dtype)
    walks = walk_probabilities(topology, Pairs.from_topology(topology), steps)
    return walks.contiguous().view(num_nodes, num_nodes, steps)


def walk_probabilities(topology: Topology, pairs: Pairs, steps: int) -> Float[Tensor, "pairs steps"]:
    """RRWP at each pair."""
    return _powers(topology, topology.transitions(), pairs, steps)


def distance_channels(topology: Topology, pairs: Pairs, steps: int) -> Float[Tensor, "pairs steps"]:
    """A one-hot of the number of edges on the shortest path from i to j; all zero from `steps` on."""
    # Counts of walks, unlike probabilities, cannot underflow to "not reached".
    reached = _powers(topology, torch.ones_like(topology.weights), pairs, steps) > 0
    return (reached & (reached.cumsum(1) == 1)).to(topology.weights.dtype)


def walk_seconds(topology: Topology, steps: int) -> float:
    """A rough estimate of the time that `walk_probabilities` takes."""
    return min(_dense_seconds(topology, steps), _sparse_seconds(topology, steps))


def _powers(
    topology: Topology, values: Float[Tensor, "edges"], pairs: Pairs, steps: int
) -> Float[Tensor, "pairs steps"]:
    """Entries of the first powers of the matrix that has `values` at the edges."""
    dense = (
        pairs.complete
        or values.requires_grad
        or topology.largest <= SMALL_GRAPH
        or _dense_seconds(topology, steps) < _sparse_seconds(topology, steps)
    )
    return (_dense_powers if dense else _sparse_powers)(topology, values, pairs, steps).T


def _dense_powers(
    topology: Topology, values: Float[Tensor, "edges"], pairs: Pairs, steps: int
) -> Float[Tensor, "steps pairs"]:
    # Graphs do not touch, so they share the columns of one [nodes, largest graph] matrix.
    nodes = torch.arange(topology.num_nodes, device=topology.device)
    place = nodes - topology.first_node
    sources, by_source = topology.sources.sort(stable=True)
    starts = torch.searchsorted(sources, nodes)
    targets, values = topology.targets[by_source], values[by_source]

    entries = values.new_empty(steps, len(pairs))
    for columns, positions, cells in _column_blocks(pairs, place, topology.largest):
        power = (place[:, None] == columns).to(values.dtype)
        for step in range(steps):
            if step:
                # A bag of weighted rows is a sparse product that every device runs and differentiates.
                power = F.embedding_bag(targets, power, starts, mode="sum", per_sample_weights=values)
            entries[step, positions] = power.view(-1).index_select(0, cells)
    return entries


def _column_blocks(
    pairs: Pairs, place: Int[Tensor, "nodes"], largest: int
) -> Iterator[tuple[Int[Tensor, "block"], Int[Tensor, "inside"] | slice, Int[Tensor, "inside"]]]:
    """Yield each block's columns, the positions of the pairs in it, and their cells in the flat block."""
    columns = torch.arange(largest, device=place.device)
    width = max(DENSE_BLOCK_ENTRIES // pairs.num_nodes, 16)
    column_of_pair = place.index_select(0, pairs.columns)
    if len(columns) <= width:
        yield columns, slice(None), pairs.rows * len(columns) + column_of_pair
        return
    block_of_pair = (column_of_pair // width).int()
    blocks = columns.split(width)
    members = block_of_pair.argsort(stable=True).split(block_of_pair.bincount(minlength=len(blocks)).tolist())
    for block, positions in zip(blocks, members, strict=True):
        yield block, positions, pairs.rows[positions] * len(block) + column_of_pair[positions] - block[0]


def _sparse_powers(
    topology: Topology, values: Float[Tensor, "edges"], pairs: Pairs, steps: int
) -> Float[Tensor, "steps pairs"]:
    matrix = topology.matrix(values)
    offsets, rows, columns = (index.numpy(force=True) for index in (pairs.offsets, pairs.rows, pairs.columns))
    identity = sparse.eye_array(topology.num_nodes, dtype=matrix.dtype, format="csr")
    entries = np.empty((steps, len(pairs)), dtype=matrix.dtype)
    for step, first, block in powers_in_blocks(identity, matrix, steps - 1):
        inside = slice(offsets[first], offsets[first + block.shape[0]])
        entries[step, inside] = block[rows[inside] - first, columns[inside]]
    return torch.as_tensor(entries, device=topology.device)


def _dense_seconds(topology: Topology, steps: int) -> float:
    per_column = len(topology.sources) + 4 * topology.num_nodes  # writing a row costs about four edges
    return (steps - 1) * per_column * topology.largest / DENSE_RATE


def _sparse_seconds(topology: Topology, steps: int, sample: int = 32) -> float:
    """Counts the work of walks from a few evenly spaced nodes."""
    edges = topology.matrix(topology.weights > 0)
    fan_out = np.diff(edges.indptr)
    starts = np.linspace(0, topology.num_nodes - 1, sample, dtype=np.int64)
    rows = sparse.eye_array(topology.num_nodes, dtype=bool, format="csr")[starts]
    work = sum(fan_out[block.indices].sum() for *_, block in powers_in_blocks(rows, edges, max(steps - 2, 0)))
    return float(work) * topology.num_nodes / sample / SPARSE_RATE
