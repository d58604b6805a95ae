"""The edges of a batch of graphs, checked once so that nothing later has to."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from scipy import sparse
from torch import Tensor

from gritformer.errors import GritformerError

# A PyG Data or Batch. Only its attributes are read, so PyG need not be imported.
GraphBatch = Any


def offsets_of(counts: Int[Tensor, "groups"]) -> Int[Tensor, "groups+1"]:
    """Where each group starts when groups lie end to end, and then where the last one ends."""
    return torch.cat([counts.new_zeros(1), counts.cumsum(0)])


def sent(tensor: Tensor, device: torch.device) -> Tensor:
    """On the device. From pinned memory, the copy to a GPU does not hold up the host."""
    if device.type == "cuda" and tensor.is_cpu:
        return tensor.contiguous().pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def as_edge_index(given: Any) -> Int[Tensor, "2 edges"]:
    """From a tensor, an array or lists. Without edges any type and shape will do: `[]` gives floats."""
    ends = torch.as_tensor(given)
    if ends.numel() and (ends.dim() != 2 or len(ends) != 2 or ends.is_floating_point()):
        raise GritformerError(
            f"edge_index must hold integers in the shape [2, edges], not {ends.dtype} in {list(ends.shape)}."
        )
    return ends.long().reshape(2, ends.numel() // 2)


@dataclass(frozen=True, eq=False)
class Topology:
    """Directed, weighted edges over nodes that are numbered graph after graph."""

    sources: Int[Tensor, "edges"]
    targets: Int[Tensor, "edges"]
    weights: Float[Tensor, "edges"]
    sizes: Int[Tensor, "graphs"]
    # Known on the host, so that nothing has to wait for a device to count them.
    num_nodes: int
    largest: int  # nodes in a graph
    all_pairs: int
    on_host: "Topology | None" = None  # the original of a copy on a device

    @classmethod
    def from_batch(cls, batch: GraphBatch, dtype: torch.dtype | None = None) -> Self:
        if (checked := getattr(batch, "checked_topology", None)) and checked.describes(batch):
            return replace(checked.topology, weights=checked.topology.weights.to(dtype))
        if not hasattr(batch, "edge_index"):
            raise GritformerError(
                f"Give a PyG Data or Batch, not a {type(batch).__name__}. Batch.from_data_list joins several "
                "graphs, and torch_geometric.utils.from_networkx converts one."
            )
        edge_index, weights = batch.edge_index, getattr(batch, "edge_weight", None)
        if edge_index is None:
            device = None if batch.x is None else batch.x.device
            edge_index = torch.empty(2, 0, dtype=torch.long, device=device)
        if (ptr := getattr(batch, "ptr", None)) is not None:
            sizes = ptr.diff()
        elif (graph_of_node := getattr(batch, "batch", None)) is not None:
            if (graph_of_node.diff() < 0).any():
                raise GritformerError("`batch` must be sorted: number the nodes graph after graph.")
            sizes = graph_of_node.bincount()
        else:
            sizes = torch.tensor([batch.num_nodes or 0], device=edge_index.device)
        return cls.from_edges(edge_index, sizes, weights, dtype)

    @classmethod
    def from_edges(
        cls,
        edge_index: Int[Tensor, "2 edges"],
        sizes: Int[Tensor, "graphs"],
        weights: Float[Tensor, "edges"] | None = None,
        dtype: torch.dtype | None = None,
    ) -> Self:
        """Weights become `dtype`, by default their own float type or else torch's default."""
        sources, targets = as_edge_index(edge_index)
        if weights is None:
            weights = torch.ones(len(sources), device=sources.device)
        if weights.numel() != len(sources):
            raise GritformerError(
                f"edge_weight must have the shape [{len(sources)}], one per edge, not {list(weights.shape)}."
            )
        dtype = dtype or (weights.dtype if weights.is_floating_point() else torch.get_default_dtype())
        counts = sizes.tolist()
        totals = sum(counts), max(counts, default=0), sum(count**2 for count in counts)
        topology = cls(sources, targets, weights.flatten().to(dtype), sizes.long(), *totals)
        topology._check()
        return topology

    def to(self, device: torch.device) -> Self:
        moved: Any = {
            name: sent(getattr(self, name), device) for name in ("sources", "targets", "weights", "sizes")
        }
        return replace(self, **moved, on_host=self)

    @property
    def device(self) -> torch.device:
        return self.sources.device

    @cached_property
    def graph_of_node(self) -> Int[Tensor, "nodes"]:
        return torch.repeat_interleave(self.sizes, output_size=self.num_nodes)

    @cached_property
    def first_node(self) -> Int[Tensor, "nodes"]:
        """For each node, the first node of its graph."""
        return offsets_of(self.sizes)[self.graph_of_node]

    @cached_property
    def degree(self) -> Float[Tensor, "nodes"]:
        """The total weight of each node's out-edges."""
        return self.weights.new_zeros(self.num_nodes).index_add(0, self.sources, self.weights)

    def transitions(self) -> Float[Tensor, "edges"]:
        """Each edge's entry in M = D⁻¹A."""
        return self.weights / self.degree.where(self.degree > 0, 1)[self.sources]

    def matrix(self, values: Float[Tensor, "edges"] | Bool[Tensor, "edges"]) -> sparse.csr_array:
        """The sparse matrix with `values` at the edges. Parallel edges add up, and zeros are left out."""
        where = (self.sources.numpy(force=True), self.targets.numpy(force=True))
        matrix = sparse.csr_array((values.numpy(force=True), where), shape=(self.num_nodes,) * 2)
        matrix.eliminate_zeros()
        return matrix

    def _check(self) -> None:
        if not len(self.sizes) or not self.sizes.all():
            empty = int(self.sizes.argmin()) if len(self.sizes) else 0
            raise GritformerError(f"Graph {empty} has no nodes. Leave it out, or set its num_nodes.")
        ends = torch.stack([self.sources, self.targets])
        inside = ends.clamp(0, self.num_nodes - 1)
        graphs = self.graph_of_node[inside]
        stray = (ends != inside).any(0) | (graphs[0] != graphs[1])
        unusable = ~((self.weights >= 0) & (self.weights < np.inf))
        if not (stray | unusable).any():
            return
        edge = int((stray | unusable).int().argmax())
        valid = ends[:, edge] == inside[:, edge]
        if valid.all() and stray[edge]:
            first, second = sorted(graphs[:, edge].tolist())
            raise GritformerError(
                f"An edge joins graphs {first} and {second}, so one of them names a node that it lacks. "
                "Mend its edge_index or num_nodes."
            )
        graph = int(graphs[valid.int().argmax(), edge])
        source, target = (ends[:, edge] - self.sizes[:graph].sum()).tolist()
        fault = (
            f"but its nodes are numbered 0 to {int(self.sizes[graph]) - 1}. Mend edge_index or num_nodes"
            if stray[edge]
            else f"whose weight is {self.weights[edge].item():g}. Weights must be finite and not negative"
        )
        raise GritformerError(f"Graph {graph} has the edge {source}→{target}, {fault}.")
