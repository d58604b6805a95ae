"""The packed list of which nodes attend to which."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from gritformer.errors import GritformerError
from gritformer.graphs.neighbourhoods import count_within_hops, within_hops, within_walk
from gritformer.graphs.topology import GraphBatch, Topology, offsets_of, sent
from gritformer.validation import whole

Hops = int | Literal["walk"] | None


@dataclass(frozen=True, eq=False)
class Pairs:
    """Pair p is node `rows[p]` attending to node `columns[p]`, sorted by row and then by column.

    Node i's pairs are those from `offsets[i]` up to `offsets[i + 1]`. There is no padding, so full and
    r-hop attention are the same thing to every layer.
    """

    offsets: Int[Tensor, "nodes+1"]
    columns: Int[Tensor, "pairs"]
    degree: Float[Tensor, "nodes"]
    complete: bool = False  # every node attends to its whole graph

    @classmethod
    def from_batch(
        cls, batch: GraphBatch, hops: int | None = None, *, max_pairs_per_node: int | None = None
    ) -> Self:
        """All pairs within each graph of a PyG `Data` or `Batch`, or those within `hops`.

        `max_pairs_per_node` keeps the nearest, and among equally near nodes the lowest-numbered.
        """
        hops = None if hops is None else whole("hops", hops, least=0)
        cap = None if max_pairs_per_node is None else whole("max_pairs_per_node", max_pairs_per_node)
        if cap is not None and hops is None:
            raise GritformerError("max_pairs_per_node needs a number of hops.")
        return cls.from_topology(Topology.from_batch(batch), hops, cap)

    @classmethod
    def from_topology(
        cls, topology: Topology, hops: Hops = None, cap: int | None = None, steps: int = 1
    ) -> Self:
        """As `from_batch`. With `hops="walk"`, the pairs that walks of `steps` channels or an edge join."""
        if hops is None:
            lengths = topology.sizes[topology.graph_of_node]
            offsets = offsets_of(lengths)
            columns = torch.repeat_interleave(
                topology.first_node - offsets[:-1], lengths, output_size=topology.all_pairs
            )
            columns += torch.arange(len(columns), device=topology.device)
            return cls(offsets, columns, topology.degree, complete=True)
        if topology.on_host is not None:
            return cls.from_topology(topology.on_host, hops, cap, steps).to(topology.device)
        near = within_walk(topology, steps) if hops == "walk" else within_hops(topology, hops, cap)
        offsets, columns = (
            torch.as_tensor(index, dtype=torch.long, device=topology.device)
            for index in (near.indptr, near.indices)
        )
        return cls(offsets, columns, topology.degree)

    def __len__(self) -> int:
        return self.columns.shape[0]

    @property
    def num_nodes(self) -> int:
        return self.degree.shape[0]

    @property
    def rows(self) -> Int[Tensor, "pairs"]:
        if torch.compiler.is_compiling():  # the compiler cannot trace a cache, and merges the repeats itself
            return torch.repeat_interleave(self.offsets.diff(), output_size=len(self))
        return self._cached_rows

    @cached_property
    def _cached_rows(self) -> Int[Tensor, "pairs"]:
        with torch.inference_mode(False):  # it may serve in training later
            return torch.repeat_interleave(self.offsets.diff(), output_size=len(self))

    def to(self, device: torch.device | str) -> Self:
        moved = (sent(tensor, torch.device(device)) for tensor in (self.offsets, self.columns, self.degree))
        return replace(self, offsets=next(moved), columns=next(moved), degree=next(moved))

    def locate(
        self, rows: Int[Tensor, "wanted"], columns: Int[Tensor, "wanted"]
    ) -> tuple[Int[Tensor, "wanted"], Bool[Tensor, "wanted"]]:
        """The positions of some pairs of nodes that share a graph, and whether each is in the list at all."""
        if self.complete:
            starts = self.offsets[rows]
            return starts + columns - self.columns[starts], torch.ones_like(rows, dtype=torch.bool)
        listed, wanted = self.rows * self.num_nodes + self.columns, rows * self.num_nodes + columns
        positions = torch.searchsorted(listed, wanted).clamp(max=len(self) - 1)
        return positions, listed[positions] == wanted

    def sum(self, values: Float[Tensor, "pairs *rest"]) -> Float[Tensor, "nodes *rest"]:
        """Σⱼ over each node's pairs."""
        return values.new_zeros(self.num_nodes, *values.shape[1:]).index_add(0, self.rows, values)

    def softmax(self, logits: Float[Tensor, "pairs heads"]) -> Float[Tensor, "pairs heads"]:
        """softmaxⱼ over each node's pairs."""
        rows = self.rows[:, None].expand_as(logits)
        peaks = logits.new_zeros(self.num_nodes, logits.shape[1])
        peaks = peaks.scatter_reduce(0, rows, logits.detach(), "amax", include_self=False)
        weights = (logits - peaks.index_select(0, self.rows)).exp()
        return weights / self.sum(weights).index_select(0, self.rows)


def count_pairs(
    topology: Topology, hops: Hops = None, cap: int | None = None, steps: int = 1
) -> Int[Tensor, "graphs"]:
    """How many pairs `Pairs.from_topology` gives each graph. Those that could be too many are not listed."""
    if hops is None:
        return topology.sizes**2
    if hops != "walk" and cap is None:
        lengths = torch.as_tensor(count_within_hops(topology, hops), device=topology.device)
    else:
        lengths = Pairs.from_topology(topology, hops, cap, steps).offsets.diff()
    return torch.zeros_like(topology.sizes).index_add(0, topology.graph_of_node, lengths)
