"""What all baselines share with GRIT: the feature encoders, the pooling and the head."""

import math
from typing import Any, ClassVar

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from gritformer.baselines.node_encodings import NODE_ENCODINGS
from gritformer.baselines.settings import BaselineSettings, NodeEncodingName
from gritformer.errors import GritformerError
from gritformer.graphs import Topology
from gritformer.graphs.topology import GraphBatch
from gritformer.nn.features import FeatureEncoder, Features
from gritformer.nn.heads import Head, Level, checked_outputs
from gritformer.ops import BackendChoice
from gritformer.validation import validated

Nodes = Float[Tensor, "nodes width"]
Edges = Float[Tensor, "edges width"]

NOT_GRIT = BackendChoice("torch", "the kernel computes GRIT only")
_SHARED = {"layers", "width", "dropout", "activation", "pooling", "head", "head_layers", "node_encoding"}
_OVERHEAD = 64 << 20


class Baseline(nn.Module):
    """From a PyG `Data` or `Batch` to raw outputs. The arguments are `GRIT`'s, and `BaselineOptions`."""

    title: ClassVar[str]
    own_encoding: ClassVar[NodeEncodingName] = "none"
    own_settings: ClassVar[set[str]] = set()
    reads_edge_features: ClassVar[bool] = False
    attends_to_all: ClassVar[bool] = False

    mean_degree: Tensor

    def __init__(
        self,
        node_features: Features,
        edge_features: Features,
        outputs: int,
        level: Level = "graph",
        *,
        descriptors: int = 0,
        **settings: Any,
    ) -> None:
        super().__init__()
        self.outputs, self.level = checked_outputs(outputs, level)
        self.settings = chosen = validated(BaselineSettings, self.implied_settings() | settings)
        for name in sorted(settings.keys() - self.settings_used(chosen.node_encoding))[:1]:
            raise GritformerError(f"{self.title} does not use the setting {name}. Leave it out.")

        encoding = NODE_ENCODINGS.get(self._encoding_name(chosen.node_encoding))
        self.nodes = FeatureEncoder(node_features, chosen.width, "x")
        self.node_encoding = encoding(chosen) if encoding else None
        self.edges = (
            FeatureEncoder(edge_features, chosen.width, "edge_attr") if self.reads_edge_features else None
        )
        self.layers = nn.ModuleList(self.make_layer(depth) for depth in range(chosen.layers))
        self.head = Head(chosen, self.outputs, self.level, descriptors)
        self.register_buffer("mean_degree", torch.tensor(2.0))

    @classmethod
    def settings_used(cls, node_encoding: str) -> set[str]:
        encoding = NODE_ENCODINGS.get(cls._encoding_name(node_encoding))
        return _SHARED | cls.own_settings | (encoding.settings_used if encoding else set())

    @classmethod
    def implied_settings(cls) -> dict[str, Any]:
        """A model without heads may have any width."""
        return {} if "heads" in cls.own_settings else {"heads": 1}

    def forward(self, batch: GraphBatch) -> Float[Tensor, "rows outputs"]:
        x, e, topology = self.stem(batch)
        return self.head(self.head.inputs(self.body(x, e, topology), topology, batch))

    def encode(self, batch: GraphBatch) -> Nodes:
        """The node states after the last layer."""
        return self.body(*self.stem(batch))

    def stem(self, batch: GraphBatch) -> tuple[Nodes, Edges | None, Topology]:
        topology = Topology.from_batch(batch, torch.promote_types(self.mean_degree.dtype, torch.float32))
        x, e = self.nodes(batch.x, topology.graph_of_node), None
        if self.node_encoding is not None:
            x = x + self.node_encoding(batch, topology)
        if self.edges is not None:
            e = self.edges(batch.edge_attr, topology.graph_of_node[topology.sources])
            scale = topology.weights.log1p() / math.log(2)  # 1 for an edge without a weight
            e = e * scale[:, None].to(e.dtype)
        return x, e, topology

    def make_layer(self, depth: int) -> nn.Module:
        raise NotImplementedError

    def body(self, x: Nodes, e: Edges | None, topology: Topology) -> Nodes:
        raise NotImplementedError

    def kept_per_layer(self, nodes: int, edges: float, pairs: int) -> float:
        """How many numbers one layer holds for the backward pass."""
        raise NotImplementedError

    def fit_degrees(self, in_degrees: Int[Tensor, "nodes"]) -> None:
        """Take note of the training graphs' degrees, which PNA scales by and memory follows."""
        self.mean_degree.copy_(in_degrees.float().mean())

    def memory_needed(self, nodes: int, pairs: int, training: bool) -> int:
        """A rough estimate in bytes. Under message passing, the pairs are the nodes and the edges."""
        edges = nodes * float(self.mean_degree) if self.attends_to_all else pairs - nodes
        numbers = self.kept_per_layer(nodes, edges, pairs) * (self.settings.layers + 2 if training else 2)
        weights = sum(parameter.nbytes for parameter in self.parameters())
        return int(numbers) * self.mean_degree.itemsize + (3 * weights if training else 0) + _OVERHEAD

    def backend_choice(self) -> BackendChoice:
        return NOT_GRIT

    @classmethod
    def _encoding_name(cls, setting: str) -> str:
        return cls.own_encoding if setting == "auto" else setting


def mlp(width: int, norm: nn.Module | None = None) -> nn.Sequential:
    """Two linear maps around a ReLU, as in GIN."""
    return nn.Sequential(nn.Linear(width, width), norm or nn.Identity(), nn.ReLU(), nn.Linear(width, width))


def edge_index_of(topology: Topology) -> Int[Tensor, "2 edges"]:
    return torch.stack([topology.sources, topology.targets])
