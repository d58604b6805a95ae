"""One GRIT layer."""

from functools import partial
from typing import Any, TypeVar

import torch
from jaxtyping import Float
from torch import Tensor, nn

from gritformer.errors import GritformerError
from gritformer.graphs import Pairs
from gritformer.nn.attention import AttentionFactory, GraphormerAttention, GRITAttention, OwnAttention
from gritformer.nn.node_update import NodeUpdate
from gritformer.nn.norms import NORMS, normalise_pairs
from gritformer.nn.settings import LayerSettings
from gritformer.ops import Backend, BackendChoice, Dropout, PairState, choose_backend
from gritformer.ops.dropout import draw
from gritformer.validation import validated

ATTENTIONS = {"grit": GRITAttention, "graphormer": GraphormerAttention}

# Between its own layers, GRIT passes the pairs with their normalisation still pending.
PairsLike = TypeVar("PairsLike", Tensor, PairState)


class GRITLayer(nn.Module):
    """Attention, the degree scaler and a feed-forward block, over nodes x and pairs e.

    The settings are `dropout`, `attention_dropout`, `activation`, `norm`, `degree`, `pair_update` and
    `attention`, as for `GRIT`. Without `pair_update`, its weights are kept but frozen.
    `recompute` trades time for memory on the `torch` backend.
    """

    def __init__(
        self,
        width: int,
        heads: int,
        *,
        attention: str | AttentionFactory = "grit",
        backend: Backend = "auto",
        recompute: bool = False,
        **settings: Any,
    ) -> None:
        super().__init__()
        named = {} if callable(attention) else {"attention": attention}
        self.settings = chosen = validated(LayerSettings, {"width": width, "heads": heads} | named | settings)
        self.backend, self.recompute = backend, recompute
        kind = partial(OwnAttention, attention) if callable(attention) else ATTENTIONS[chosen.attention]
        self.attention: nn.Module = kind(chosen)
        pair_norm = NORMS[chosen.norm](width).requires_grad_(chosen.pair_update)
        self.pair_norm = None if attention == "graphormer" else pair_norm
        self.nodes = NodeUpdate(chosen)
        if backend != "triton":  # that one needs the device, where the layer has yet to go
            self.backend_choice()

    def forward(
        self,
        x: Float[Tensor, "nodes width"],
        e: PairsLike,
        pairs: Pairs,
        attention_maps: list[Float[Tensor, "pairs heads"]] | None = None,
    ) -> tuple[Float[Tensor, "nodes width"], PairsLike]:
        """The next x [nodes, width] and e [pairs, width]. α is appended to `attention_maps`, if given."""
        state = PairState(e) if isinstance(e, Tensor) else e
        self._check_shapes(x, state.z, pairs)
        backend = self.backend_choice()
        masks = draw(self.settings.attention_dropout, self.settings.dropout) if self.training else Dropout()
        if isinstance(self.attention, GRITAttention):
            attended = self.attention(
                x, state, pairs, masks, backend, attention_maps is not None, self.recompute
            )
        else:
            attended = self.attention(x, state.normalised(), pairs)

        if attention_maps is not None and attended.attention is not None:
            attention_maps.append(attended.attention)
        if attended.z is not None and self.pair_norm is not None:
            state = normalise_pairs(self.pair_norm, attended)
        x = self.nodes(x, attended.y.flatten(1), pairs.degree, masks, backend)
        return x, state.normalised() if isinstance(e, Tensor) else state

    def backend_choice(self) -> BackendChoice:
        """The backend that attention runs on now, and the reason if it is not the kernel."""
        obstacle, settings = None, self.settings
        if not isinstance(self.attention, GRITAttention):
            obstacle = "the kernel computes GRIT's own attention only"
        elif torch._C._are_functorch_transforms_active():
            obstacle = "the kernel does not run under torch.func's transforms"
        weight, shape = next(self.nodes.parameters()), (settings.heads, settings.width // settings.heads)
        return choose_backend(self.backend, weight.device, weight.dtype, shape, obstacle)

    def _check_shapes(self, x: Tensor, e: Tensor, pairs: Pairs) -> None:
        for name, tensor, rows in (("x", x, pairs.num_nodes), ("e", e, len(pairs))):
            if tensor.shape != (rows, self.settings.width):
                expected = [rows, self.settings.width]
                raise GritformerError(f"{name} must have the shape {expected}, not {list(tensor.shape)}.")
