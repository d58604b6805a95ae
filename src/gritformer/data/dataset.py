"""Graphs that are ready for the model: a whole training set, or one chunk of a stream."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import polars as pl
from jaxtyping import Float, Int
from numpy.typing import ArrayLike

from gritformer.data.block import Block
from gritformer.data.features.encoding import Encoder
from gritformer.data.labels import Labels
from gritformer.data.packed import Graphs, offsets, ranges
from gritformer.data.rows import Rows
from gritformer.data.schema import Schema
from gritformer.data.settings import PARTS, Part
from gritformer.data.splits.plan import Split

if TYPE_CHECKING:
    from torch_geometric.data import Batch


class Skipped(NamedTuple):
    row: int
    reason: str


@dataclass
class GraphSet:
    """Graph i is data row i. A row that could not be read is a graph without nodes."""

    schema: Schema
    block: Block
    labels: Labels | None
    skipped: list[Skipped]

    @property
    def graphs(self) -> Graphs:
        return self.block.graphs

    def __len__(self) -> int:
        return len(self.graphs)

    @cached_property
    def num_nodes(self) -> Int[np.ndarray, "graphs"]:
        counts = self.graphs.node_counts.astype(np.int64)
        counts[[row for row, _ in self.skipped]] = 0
        return counts

    @cached_property
    def readable(self) -> Int[np.ndarray, "readable"]:
        return np.flatnonzero(self.num_nodes)

    def node_names(self, graph: int) -> list[str]:
        """As the input has them, or else their numbers."""
        names = Rows(self.block, "node").node_names()
        return [
            str(name) for name in names.slice(int(self.graphs.node_ptr[graph]), int(self.num_nodes[graph]))
        ]

    def truth(self, indices: ArrayLike, part: Part | None = None) -> Labels:
        """The labels of these graphs or their nodes, in the user's units. Nodes outside `part` are gaps."""
        assert self.labels is not None, "the targets were not read"
        indices = np.asarray(indices, dtype=np.int64)
        return self.labels[indices if self.schema.level == "graph" else self.graphs.node_rows(indices)]

    def batch(self, indices: ArrayLike, part: Part | None = None) -> "Batch":
        """The model's input. With labels it has `y` in the model's units, and maybe `weight` and `bound`."""
        import torch
        from torch_geometric.data import Batch

        indices = np.asarray(indices, dtype=np.int64)
        graphs = self.graphs[indices]
        ptr = offsets(graphs.node_counts)
        node_encoder, edge_encoder = self._encoders
        arrays = {
            "x": node_encoder(graphs.nodes.values),
            "edge_index": graphs.edge_index.T + np.repeat(ptr[:-1], graphs.edge_counts),
            "edge_attr": edge_encoder(graphs.edges.values),
            "edge_weight": graphs.edge_weight if self.schema.weighted_edges else None,
            "batch": np.repeat(np.arange(len(indices)), graphs.node_counts),
            "ptr": ptr,
        }
        if graphs.descriptors is not None:
            arrays["descriptors"] = self.schema.descriptors.encode(graphs.descriptors)
        if self.labels is not None:
            labels = self.truth(indices, part)
            y = self.schema.encode(labels.values).astype(np.float32)
            arrays |= {"y": y, "weight": labels.weight, "bound": labels.bound}
        tensors = {
            name: torch.from_numpy(np.ascontiguousarray(array))
            for name, array in arrays.items()
            if array is not None
        }
        return Batch(num_nodes=int(ptr[-1]), **tensors)

    @cached_property
    def _encoders(self) -> tuple[Encoder, Encoder]:
        return Encoder(self.schema.nodes, self.graphs.nodes), Encoder(self.schema.edges, self.graphs.edges)


@dataclass
class Dataset(GraphSet):
    split: Split
    summary: list[str]

    def truth(self, indices: ArrayLike, part: Part | None = None) -> Labels:
        labels = super().truth(indices)
        if part is not None and self.split.node_parts is not None:
            nodes = self.graphs.node_rows(np.asarray(indices, dtype=np.int64))
            labels.values[self.split.node_parts[nodes] != PARTS.index(part)] = np.nan
        return labels

    def describe(self) -> str:
        """What was read and inferred, to show before training."""
        return "\n".join(self.summary)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all that training sees: graphs, labels, split and schema."""
        assert self.labels is not None
        # A run must stay resumable after an upgrade and on another machine. So the hash leaves out fields at
        # their defaults, RDKit's version, and the last bits of means and deviations.
        text = self.schema.model_dump_json(exclude_defaults=True, exclude={"descriptors": {"rdkit"}})
        schema = json.loads(text, parse_float=lambda number: f"{float(number):.8g}")
        digest = hashlib.sha256(json.dumps(schema, sort_keys=True).encode())
        for array in (
            *self.graphs.arrays().values(),
            *vars(self.labels).values(),
            *vars(self.split).values(),
        ):
            if array is not None:
                digest.update(np.ascontiguousarray(array).ravel().data)
        return digest.hexdigest()


@dataclass
class Chunk(GraphSet):
    """Consecutive rows of an input, from data row `start` on. Indices count from the chunk's first row."""

    start: int
    table: pl.DataFrame
    """The input's own columns: a row per graph or, for a node task, per node. A skipped graph has one row."""

    def table_of(self, graph: int) -> pl.DataFrame:
        """One graph's rows of `table`."""
        if self.schema.level == "graph":
            return self.table.slice(graph, 1)
        counts = np.maximum(self.num_nodes, 1)
        return self.table.slice(int(counts[:graph].sum()), int(counts[graph]))

    def spread(self, values: Float[np.ndarray, "read columns"]) -> Float[np.ndarray, "rows columns"]:
        """Values for the `readable` graphs, or for their nodes, as rows of `table`: NaN where skipped."""
        rows = self.readable
        if self.schema.level == "node":
            rows = ranges(offsets(np.maximum(self.num_nodes, 1))[rows], self.num_nodes[rows])
        spread = np.full((self.table.height, values.shape[1]), np.nan)
        spread[rows] = values
        return spread
