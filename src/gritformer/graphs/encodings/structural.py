"""Encodings that count or measure along the edges. Renumbering the nodes only reorders their rows."""

from itertools import pairwise

import numpy as np
import torch
from jaxtyping import Float
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from torch import Tensor

from gritformer.graphs.pairs import Pairs
from gritformer.graphs.topology import GraphBatch, Topology, offsets_of
from gritformer.graphs.walks import DENSE_BLOCK_ENTRIES, walk_probabilities
from gritformer.validation import whole


def pair_rrwp(batch: GraphBatch, steps: int, pairs: Pairs | None = None) -> Float[Tensor, "pairs steps"]:
    """The probability that a walk from i is at j after 0 … steps - 1 steps, for each pair (i, j)."""
    steps = whole("steps", steps)
    topology = Topology.from_batch(batch)
    return walk_probabilities(topology, Pairs.from_topology(topology) if pairs is None else pairs, steps)


def rwse(batch: GraphBatch, steps: int) -> Float[Tensor, "nodes steps"]:
    """The probability that a walk is back at its start after 0 … steps - 1 steps."""
    return pair_rrwp(batch, steps, Pairs.from_batch(batch, hops=0))


def degree(batch: GraphBatch) -> Float[Tensor, "nodes 2"]:
    """The total weight of each node's in-edges, and of its out-edges."""
    topology = Topology.from_batch(batch)
    inward = torch.zeros_like(topology.degree).index_add(0, topology.targets, topology.weights)
    return torch.stack([inward, topology.degree], dim=1)


def shortest_paths(
    batch: GraphBatch, pairs: Pairs | None = None, *, weighted: bool = False
) -> Float[Tensor, "pairs"]:
    """The fewest edges from i to j or, if `weighted`, the least sum of `edge_weight`. inf without a path."""
    topology = Topology.from_batch(batch)
    pairs = Pairs.from_topology(topology) if pairs is None else pairs
    offsets, rows, columns = (index.numpy(force=True) for index in (pairs.offsets, pairs.rows, pairs.columns))
    lengths, distances = _edge_lengths(topology), np.empty(len(pairs))
    for first, end in pairwise(offsets_of(topology.sizes).tolist()):
        graph, at_once = lengths[first:end, first:end], max(DENSE_BLOCK_ENTRIES // (end - first), 1)
        for start, stop in pairwise([*range(first, end, at_once), end]):
            block = dijkstra(graph, indices=np.arange(start, stop) - first, unweighted=not weighted)
            inside = slice(offsets[start], offsets[stop])
            distances[inside] = block[rows[inside] - start, columns[inside] - first]
    return torch.as_tensor(distances).to(topology.weights)


def _edge_lengths(topology: Topology) -> sparse.csr_array:
    """Unlike `Topology.matrix`, this keeps the shortest of parallel edges, and edges of length 0."""
    nodes, weights = topology.num_nodes, topology.weights.cpu().double().numpy(force=True)
    order = weights.argsort()
    cells = (topology.sources * nodes + topology.targets).numpy(force=True)
    cells, shortest = np.unique(cells[order], return_index=True)
    ends = tuple(end.astype(np.int32) for end in np.divmod(cells, nodes))
    return sparse.csr_array((weights[order][shortest], ends), shape=(nodes, nodes))
