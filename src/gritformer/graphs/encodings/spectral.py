"""Eigenvectors of the normalised Laplacian L = I - D^-½ A D^-½."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import ArpackNoConvergence, eigsh
from torch import Tensor

from gritformer.graphs.topology import GraphBatch, Topology
from gritformer.validation import whole

# A larger component goes to the sparse solver.
DENSE_NODES = 1000
_RESTARTS = 100


class Spectrum(NamedTuple):
    """Each node's entry in each eigenvector, and that vector's eigenvalue. Both are 0 where there is none."""

    vectors: Float[Tensor, "nodes count"]
    values: Float[Tensor, "nodes count"]


def laplacian(batch: GraphBatch, count: int) -> Spectrum:
    """The unit eigenvectors of the `count` lowest eigenvalues above 0, with direction ignored.

    Each connected component gets its own: those of a whole graph would mix its components arbitrarily.
    """
    count = whole("count", count)
    topology = Topology.from_batch(batch)
    edges = topology.matrix(topology.weights.cpu().double())
    _, component = connected_components(edges, directed=False)
    order = component.argsort(kind="stable")
    matrix = _normalised_laplacian(edges + edges.T)[order][:, order]

    vectors, values = np.zeros((2, topology.num_nodes, count))
    for first, end in pairwise([0, *np.bincount(component).cumsum()]):
        if found := min(count, end - first - 1):
            lowest, entries = _lowest(matrix[first:end, first:end], found + 1)
            values[order[first:end], :found] = lowest[1:]
            vectors[order[first:end], :found] = _oriented(entries[:, 1:])
    return Spectrum(*(torch.as_tensor(array).to(topology.weights) for array in (vectors, values)))


def flip_signs(vectors: Float[Tensor, "nodes count"], batch: GraphBatch) -> Float[Tensor, "nodes count"]:
    """A random sign for each eigenvector of each graph, so that training cannot rely on the given one."""
    topology = Topology.from_batch(batch)
    signs = 2 * torch.randint(2, (len(topology.sizes), vectors.shape[1]), device=vectors.device) - 1
    return vectors * signs.to(vectors)[topology.graph_of_node]


def _normalised_laplacian(edges: sparse.csr_array) -> sparse.csr_array:
    degree = edges.sum(axis=1)
    scale = sparse.diags_array(np.where(degree > 0, degree, 1) ** -0.5)
    return (sparse.eye_array(len(degree)) - scale @ edges @ scale).tocsr()


def _lowest(
    matrix: sparse.csr_array, count: int
) -> tuple[Float[np.ndarray, "count"], Float[np.ndarray, "nodes count"]]:
    nodes = matrix.shape[0]
    if nodes <= max(DENSE_NODES, 2 * count):
        values, vectors = np.linalg.eigh(matrix.toarray())
    else:
        start = np.random.default_rng(0).standard_normal(nodes)
        try:
            # Shifted, since the tolerance is relative to the eigenvalues, and one of them is 0.
            shifted, basis = matrix + sparse.eye_array(nodes), min(max(4 * count, 60), nodes)
            values, vectors = eigsh(
                shifted, count, which="SA", v0=start, ncv=basis, maxiter=_RESTARTS, tol=1e-9
            )
            values -= 1
        except ArpackNoConvergence:  # Lanczos stalls on long, thin graphs, which are cheap to factorise
            values, vectors = eigsh(matrix.tocsc(), count, sigma=-1e-9, v0=start)
    order = values.argsort(kind="stable")[:count]
    return values[order], vectors[:, order]


def _oriented(vectors: Float[np.ndarray, "nodes count"]) -> Float[np.ndarray, "nodes count"]:
    """Signs that make the sum of cubes positive, and so do not follow the numbering, where it is not 0."""
    skew = (vectors**3).sum(axis=0)
    first_entry = vectors[(np.abs(vectors) > 1e-8).argmax(axis=0), np.arange(len(skew))]
    return vectors * np.sign(np.where(np.abs(skew) > 1e-10, skew, first_entry))
