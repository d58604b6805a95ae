"""DeepWalk and node2vec: vectors that are fitted so that nodes which share walks lie close."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from scipy import sparse
from torch import Tensor

from gritformer.errors import GritformerError
from gritformer.graphs.topology import GraphBatch, Topology
from gritformer.validation import require_positive, whole

ENDED = -1  # in place of a node, once a walk has met a dead end
_NEGATIVES, _WALKS_PER_STEP, _MIN_STEPS, _LEARNING_RATE = 5, 64, 200, 0.025


def deepwalk(graph: GraphBatch, width: int, **options: Any) -> Float[Tensor, "nodes width"]:
    """`node2vec` on unbiased walks."""
    return node2vec(graph, width, p=1, q=1, **options)


def node2vec(
    graph: GraphBatch,
    width: int,
    *,
    p: float = 1,
    q: float = 1,
    walks: int = 10,
    length: int = 40,
    window: int = 5,
    seed: int = 0,
) -> Float[Tensor, "nodes width"]:
    """Skip-gram with negative sampling, on `walks` walks of `length` steps from each node of one graph.

    A step back has its edge's weight over `p`, and a step away from the last node's neighbours over `q`.
    """
    require_positive(p=p, q=q)
    width, walks = whole("width", width), whole("walks", walks)
    length, window = whole("length", length), whole("window", window)
    topology = Topology.from_batch(graph)
    if len(topology.sizes) > 1:
        raise GritformerError(
            f"These embeddings compare within one graph only, and the batch has {len(topology.sizes)}. "
            "For many graphs, use rwse or laplacian."
        )
    random = np.random.default_rng(seed)
    starts = np.tile(np.arange(topology.num_nodes), walks)
    paths = biased_walks(topology.matrix(topology.weights.cpu().double()), starts, length, p, q, random)
    return _skip_gram(paths, topology.num_nodes, width, window, random).to(topology.weights)


def biased_walks(
    edges: sparse.csr_array,
    starts: Int[np.ndarray, "walks"],
    length: int,
    p: float,
    q: float,
    random: np.random.Generator,
) -> Int[np.ndarray, "walks length+1"]:
    """Steps are proposed by weight and accepted by their bias, so no table over pairs of edges is needed."""
    fan_out = np.diff(edges.indptr)
    # The edges of each node divide one unit of length between them, from that node's floor on.
    bounds = (edges.data / np.repeat(edges.sum(axis=1), fan_out)).cumsum()
    floors = (fan_out > 0).cumsum() - 1
    paths = np.full((len(starts), length + 1), ENDED)
    paths[:, 0] = starts
    for step in range(length):
        waiting = np.flatnonzero((paths[:, step] != ENDED) & (fan_out[paths[:, step]] > 0))
        while len(waiting):
            here = paths[waiting, step]
            chosen = bounds.searchsorted(floors[here] + random.random(len(here)))
            there = edges.indices[chosen.clip(edges.indptr[here], edges.indptr[here + 1] - 1)]
            paths[waiting, step + 1] = there
            if step == 0 or p == q == 1:
                break
            last = paths[waiting, step - 1]
            bias = np.where(there == last, 1 / p, np.where(edges[last, there] > 0, 1, 1 / q))
            rejected = random.random(len(here)) * max(1 / p, 1, 1 / q) > bias
            waiting = waiting[rejected & (fan_out[here] > 1)]
    return paths


@torch.inference_mode(False)
@torch.enable_grad()
def _skip_gram(
    paths: Int[np.ndarray, "walks places"], nodes: int, width: int, window: int, random: np.random.Generator
) -> Float[Tensor, "nodes width"]:
    vectors = torch.tensor((random.random((nodes, width)) - 0.5) / width, dtype=torch.float32)
    contexts = torch.zeros_like(vectors)
    optimizer = torch.optim.SparseAdam([vectors.requires_grad_(), contexts.requires_grad_()])
    noise = (np.bincount(paths[paths != ENDED], minlength=nodes) ** 0.75).cumsum()
    places = torch.arange(paths.shape[1])
    near = ((places[:, None] - places).abs() <= window).fill_diagonal_(False)

    # Each walk is seen once, or on a small graph as often as it takes to settle.
    order = np.resize(random.permutation(len(paths)), max(len(paths), _MIN_STEPS * _WALKS_PER_STEP))
    for done in range(0, len(order), _WALKS_PER_STEP):
        walks = torch.as_tensor(paths[order[done : done + _WALKS_PER_STEP]])
        real, walks = walks != ENDED, walks.clamp(min=0)
        together = near & real[:, :, None] & real[:, None, :]
        # The places of a walk share their negative samples, which makes their scores one product.
        drawn = torch.as_tensor(noise.searchsorted(random.random((len(walks), _NEGATIVES)) * noise[-1]))
        centres = F.embedding(walks, vectors, sparse=True)
        seen, unseen = (centres @ F.embedding(others, contexts, sparse=True).mT for others in (walks, drawn))
        loss = (F.softplus(-seen) * together).sum() + (F.softplus(unseen).sum(2) * together.sum(2)).sum()
        optimizer.zero_grad()
        loss.backward()
        optimizer.param_groups[0]["lr"] = _LEARNING_RATE * (1 - done / len(order))
        optimizer.step()
    return vectors.detach()
