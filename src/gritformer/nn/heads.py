"""From final node states to outputs."""

from itertools import pairwise
from typing import Literal, get_args

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from gritformer.errors import GritformerError, unknown_name
from gritformer.graphs import Topology
from gritformer.graphs.topology import GraphBatch
from gritformer.nn.node_update import ACTIVATIONS
from gritformer.nn.settings import GRITSettings, Pooling
from gritformer.validation import whole

Level = Literal["graph", "node"]

_USUAL_NODES = 16  # keeps the sum over a small molecule about as large as the mean beside it


def checked_outputs(outputs: int, level: Level) -> tuple[int, Level]:
    if level not in get_args(Level):
        raise unknown_name("level", level, get_args(Level))
    return whole("outputs", outputs), level


def pool(x: Float[Tensor, "nodes width"], topology: Topology, how: Pooling) -> Float[Tensor, "graphs pooled"]:
    sums = x.new_zeros(len(topology.sizes), x.shape[1]).index_add(0, topology.graph_of_node, x)
    if how == "sum":
        return sums
    means = sums / topology.sizes[:, None]
    return means if how == "mean" else torch.cat([means, sums / _USUAL_NODES], dim=1)


class Head(nn.Module):
    """`layers` linear maps. A tapered head halves the width at each, and an mlp head normalises its rows."""

    def __init__(self, settings: GRITSettings, outputs: int, level: Level, descriptors: int = 0) -> None:
        super().__init__()
        self.level, self.pooling = level, settings.pooling
        self.descriptors = whole("descriptors", descriptors, least=0)
        width = settings.width * (2 if (level, self.pooling) == ("graph", "both") else 1)
        hidden = [
            max(width >> depth, 1) if settings.head == "tapered" else width
            for depth in range(1, settings.head_layers)
        ]
        ends = pairwise([width + self.descriptors, *hidden, outputs])
        self.linears = nn.ModuleList(nn.Linear(*each) for each in ends)
        self.normalises = settings.head == "mlp"
        self.activation = "relu" if self.normalises else settings.activation

    def inputs(
        self, x: Float[Tensor, "nodes width"], topology: Topology, batch: GraphBatch
    ) -> Float[Tensor, "rows inputs"]:
        """A row per graph or per node: its pooled or its own state, then the graph's descriptors."""
        return self.with_descriptors(
            x if self.level == "node" else pool(x, topology, self.pooling), topology, batch
        )

    def with_descriptors(
        self, rows: Float[Tensor, "rows width"], topology: Topology, batch: GraphBatch
    ) -> Float[Tensor, "rows inputs"]:
        if not self.descriptors:
            return rows
        values, shape = getattr(batch, "descriptors", None), [len(topology.sizes), self.descriptors]
        if not isinstance(values, Tensor) or list(values.shape) != shape:
            found = f"the shape {list(values.shape)}" if isinstance(values, Tensor) else "none"
            raise GritformerError(f"The model needs descriptors in the shape {shape}, and got {found}.")
        values = values[topology.graph_of_node] if self.level == "node" else values
        return torch.cat([rows, values.to(rows.dtype)], dim=1)

    def forward(self, x: Float[Tensor, "rows inputs"]) -> Float[Tensor, "rows outputs"]:
        *hidden, last = self.linears
        for linear in hidden:
            x = ACTIVATIONS[self.activation](linear(x))
            if self.normalises:
                x = F.normalize(x, dim=1)
        return last(x)
