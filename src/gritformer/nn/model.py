"""The whole model: stem, layers and head."""

import copy
from typing import Any

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from gritformer.errors import GritformerError
from gritformer.graphs import Topology, count_pairs, walk_seconds
from gritformer.graphs.topology import GraphBatch
from gritformer.nn.attention import AttentionFactory
from gritformer.nn.features import Features
from gritformer.nn.heads import Head, Level, checked_outputs
from gritformer.nn.layer import GRITLayer
from gritformer.nn.memory import memory_needed
from gritformer.nn.settings import GRITSettings, LayerSettings
from gritformer.nn.stem import Stem
from gritformer.nn.structure import Structure
from gritformer.ops import Backend, BackendChoice, PairState
from gritformer.validation import validated


class GRIT(nn.Module):
    """GRIT, from a PyG `Data` or `Batch` to raw outputs: one row per graph, or per node at `level="node"`.

    `node_features` and `edge_features` describe `x` and `edge_attr`: a number of float columns, a list of
    category counts, a pair of both in the order of their columns, or None. An `edge_weight` steers the walks.
    The head also reads `descriptors` numbers per graph, from `batch.descriptors`. The settings are the fields
    of `GRITSettings`.

    `node_encoding` and `pair_encoding` are modules from `(batch, pairs)` to vectors that the stem adds to x
    and to e. `attention` may be a function from the width and the heads to a module, as `OwnAttention` says.
    """

    def __init__(
        self,
        node_features: Features,
        edge_features: Features,
        outputs: int,
        level: Level = "graph",
        *,
        descriptors: int = 0,
        backend: Backend = "auto",
        recompute: bool = False,
        attention: str | AttentionFactory = "grit",
        node_encoding: nn.Module | None = None,
        pair_encoding: nn.Module | None = None,
        **settings: Any,
    ) -> None:
        super().__init__()
        self.node_features, self.edge_features = node_features, edge_features
        self.outputs, self.level = checked_outputs(outputs, level)
        named = {} if callable(attention) else {"attention": attention}
        self.settings = chosen = validated(GRITSettings, named | settings)

        self.stem = Stem(node_features, edge_features, chosen, node_encoding, pair_encoding)
        inner = chosen.model_dump(include=set(LayerSettings.model_fields)) | {"attention": attention}
        last = inner | {"pair_update": False}  # nothing reads the last layer's pairs
        self.layers = nn.ModuleList(
            GRITLayer(backend=backend, recompute=recompute, **layer)
            for layer in [inner] * (chosen.layers - 1) + [last]
        )
        self.head = Head(chosen, self.outputs, self.level, descriptors)

    def forward(self, batch: GraphBatch) -> Float[Tensor, "rows outputs"]:
        return self.head(self.head.inputs(*self._encode(batch), batch))

    def encode(self, batch: GraphBatch) -> Float[Tensor, "nodes width"]:
        """The node states after the last layer."""
        return self._encode(batch)[0]

    def attention_maps(
        self, batch: GraphBatch
    ) -> tuple[Int[Tensor, "2 pairs"], Float[Tensor, "layers pairs heads"]]:
        """The pairs (i, j), and how much i attends to j in each layer and head. Without gradients."""
        batch = self.precompute(batch)
        maps: list[Tensor] = []
        with torch.no_grad():
            self._encode(batch, maps)
        if not maps:
            raise GritformerError(
                "An attention module of your own gives no maps. Read them from it with a hook."
            )
        pairs = self._structure(batch).pairs
        return torch.stack([pairs.rows, pairs.columns]), torch.stack(maps)

    def precompute(self, batch: GraphBatch) -> GraphBatch:
        """A shallow copy that carries its pairs and walks, for a batch that is used again and again.

        They are used only while its `edge_index` and `edge_weight` stay the same.
        """
        ready = copy.copy(batch)
        ready.grit_structure = self._structure(batch)
        return ready

    def backend_choice(self) -> BackendChoice:
        """The backend that attention runs on, and the reason if it is not the kernel."""
        return next(each for each in self.layers.modules() if isinstance(each, GRITLayer)).backend_choice()

    def count_pairs(self, batch: GraphBatch) -> Int[Tensor, "graphs"]:
        """How many pairs each graph has under these settings."""
        settings = self.settings
        return count_pairs(self._topology(batch), settings.hops, settings.max_pairs_per_node, settings.steps)

    def memory_needed(self, nodes: int, pairs: int, training: bool) -> int:
        """An estimate of the bytes that one batch adds to the process, with Adam's state if training."""
        weights = sum(parameter.nbytes for parameter in self.parameters())
        backend, item_size = self.backend_choice().name, self.stem.node_walks.weight.itemsize
        recompute = all(each.recompute for each in self.layers.modules() if isinstance(each, GRITLayer))
        activations = memory_needed(self.settings, nodes, pairs, training, backend, recompute, item_size)
        return activations + (3 * weights if training else 0)

    def walk_seconds(self, batch: GraphBatch) -> float:
        """A rough estimate of the time that `precompute` takes."""
        return walk_seconds(self._topology(batch), self.settings.steps)

    def _encode(
        self, batch: GraphBatch, attention_maps: list[Tensor] | None = None
    ) -> tuple[Float[Tensor, "nodes width"], Topology]:
        structure = self._structure(batch)
        topology, pairs = structure.topology, structure.pairs
        x, e = self.stem(batch, structure)
        state: Any = PairState(e, disposable=True) if all(map(_is_unwatched, self.layers)) else e
        del structure, e  # in inference this frees the walks, and each pair state once it is replaced
        for layer in self.layers:
            x, state = layer(x, state, pairs, attention_maps)
        return x, topology

    def _structure(self, batch: GraphBatch) -> Structure:
        topology = self._topology(batch)
        carried = getattr(batch, "grit_structure", None)
        if isinstance(carried, Structure) and carried.fits(topology, self.settings):
            return carried
        return Structure.of(topology, self.settings)

    def _topology(self, batch: GraphBatch) -> Topology:
        # Half precision cannot hold products of twenty probabilities.
        return Topology.from_batch(
            batch, torch.promote_types(self.stem.node_walks.weight.dtype, torch.float32)
        )


def _is_unwatched(layer: nn.Module) -> bool:
    """A hook or a wrapper must see e itself, not pairs that await their norm and are then overwritten."""
    hooks = layer._forward_pre_hooks, layer._forward_hooks, layer._backward_pre_hooks, layer._backward_hooks
    return type(layer) is GRITLayer and not any(hooks)
