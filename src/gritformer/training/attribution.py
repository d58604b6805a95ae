"""Integrated gradients (Sundararajan et al., ICML 2017), on the vectors that features become."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch_geometric.data import Batch

from gritformer.graphs.transfer import to_device
from gritformer.nn.features import FeatureEncoder
from gritformer.training.models import Model, device_of

_FEWEST_STEPS, _MOST_STEPS = 32, 512
_CLOSE_ENOUGH = 0.02  # the share of the change that may stay unexplained
_NOISE = 1e-5  # what rounding does to a raw output

# From the number of copies to a batch that holds one graph so many times.
Copies = Callable[[int], Batch]


class Attribution(NamedTuple):
    """In the units of the explained number. Nodes, edges and descriptors sum to about `value - baseline`."""

    value: float
    baseline: float
    nodes: Float[np.ndarray, "nodes"]
    edges: Float[np.ndarray, "edges"]
    descriptors: Float[np.ndarray, "descriptors"]


@dataclass(frozen=True)
class Average:
    """What each member makes of the features of a node and of an edge, averaged over training graphs."""

    x: Float[np.ndarray, "members width"]
    edge_attr: Float[np.ndarray, "members width"]

    @classmethod
    @torch.no_grad()
    def of(cls, members: Sequence[Model], batches: Sequence[Batch]) -> Self | None:
        if "x" not in encoders_of(members[0]):
            return None
        means = [
            {name: _mean_vector(encoder, batches) for name, encoder in encoders_of(member).items()}
            for member in members
        ]
        return cls(*(np.array([each.get(name, []) for each in means]) for name in ("x", "edge_attr")))

    def of_member(self, member: int) -> dict[str, Tensor]:
        return {name: torch.tensor(vectors[member]) for name, vectors in vars(self).items()}


def encoders_of(model: nn.Module) -> dict[str, FeatureEncoder]:
    """By what they encode: "x" or "edge_attr". None if the model has several for one of them."""
    found = [module for module in model.modules() if isinstance(module, FeatureEncoder)]
    by_name = {encoder.name: encoder for encoder in found}
    return by_name if len(by_name) == len(found) else {}


@torch.enable_grad()
def integrated_gradients(
    model: Model,
    copies: Copies,
    at_once: int,
    weights: Float[Tensor, "rows outputs"],
    start: Mapping[str, Tensor],
) -> Attribution:
    """Explain the sum of one graph's outputs times `weights`.

    The baseline has the same edges, the vectors `start` for the features of every node and edge, and
    descriptors of 0. The signed root is steep near 0, so the steps are halved until the sum comes right.
    """

    def along(places: Float[Tensor, "places"]) -> tuple[Float[Tensor, "places"], Float[Tensor, "places all"]]:
        results = [_slopes(model, copies(len(some)), some, weights, start) for some in places.split(at_once)]
        return torch.cat([values for values, _ in results]), torch.cat([slopes for _, slopes in results])

    steps = _FEWEST_STEPS
    values, slopes = along(torch.linspace(0, 1, steps + 1))
    baseline, value = float(values[0]), float(values[-1])
    shares, noise = torch.trapezoid(slopes, dx=1 / steps, dim=0), _NOISE * float(weights.abs().sum())
    allowed = max(_CLOSE_ENOUGH * abs(value - baseline), noise)
    while steps < _MOST_STEPS and abs(shares.sum() - (value - baseline)) > allowed:
        shares = (shares + along((torch.arange(steps) + 0.5) / steps)[1].mean(dim=0)) / 2
        steps *= 2
    graph, shares = copies(1), shares * (shares.abs().max() > noise)
    return Attribution(
        value, baseline, *np.split(shares.numpy(), np.cumsum([graph.num_nodes, graph.num_edges]))
    )


def _slopes(
    model: Model,
    batch: Batch,
    places: Float[Tensor, "places"],
    weights: Float[Tensor, "rows outputs"],
    start: Mapping[str, Tensor],
) -> tuple[Float[Tensor, "places"], Float[Tensor, "places nodes+edges+descriptors"]]:
    """The explained number at these places on the path, and its slope along each node, edge and descriptor.

    Each of those has a dial from the baseline at 0 to its own value at 1, so a slope is a dial's gradient.
    """
    device = device_of(model)
    batch, places, weights = to_device(batch, device), places.to(device), weights.float().to(device)
    descriptors = getattr(batch, "descriptors", None)
    counts = {"x": batch.num_nodes, "edge_attr": batch.num_edges}
    counts["descriptors"] = 0 if descriptors is None else descriptors.numel()
    dials = {
        name: places.repeat_interleave(count // len(places)).requires_grad_()
        for name, count in counts.items()
    }
    if descriptors is not None:
        batch.descriptors = descriptors * dials["descriptors"].view_as(descriptors)
    caller = threading.get_ident()

    def dialled(encoder: Any, _: Any, vectors: Float[Tensor, "rows width"]) -> Float[Tensor, "rows width"]:
        if threading.get_ident() != caller:  # another thread may be predicting with the same model
            return vectors
        origin = start.get(encoder.name, torch.zeros(())).to(vectors)
        return origin + dials[encoder.name][:, None] * (vectors - origin)

    with ExitStack() as hooks:
        for encoder in encoders_of(model).values():
            hooks.enter_context(encoder.register_forward_hook(dialled))
        values = (model(batch).unflatten(0, (len(places), -1)) * weights).sum(dim=(1, 2))
    slopes = torch.autograd.grad(values.sum(), list(dials.values()), materialize_grads=True)
    by_place = [each.view(len(places), len(each) // len(places)) for each in slopes]
    return values.detach().cpu().double(), torch.cat(by_place, dim=1).cpu().double()


def _mean_vector(encoder: FeatureEncoder, batches: Iterable[Batch]) -> Float[np.ndarray, "width"]:
    sums, rows = [], 0
    for batch in (to_device(each, device_of(encoder)) for each in batches):
        graph_of_row = batch.batch if encoder.name == "x" else batch.batch[batch.edge_index[0]]
        sums.append(encoder(getattr(batch, encoder.name), graph_of_row).sum(dim=0))
        rows += len(graph_of_row)
    return (torch.stack(sums).sum(dim=0) / max(rows, 1)).float().cpu().numpy()
