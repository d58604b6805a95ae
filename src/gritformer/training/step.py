"""One optimiser step."""

import math
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple, cast

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch_geometric.data import Batch

from gritformer.errors import GritformerError
from gritformer.graphs.topology import sent
from gritformer.graphs.transfer import to_device
from gritformer.training.losses import Objective
from gritformer.training.models import device_of
from gritformer.training.muon import Muon, hidden_matrices
from gritformer.training.ranks import ALONE, Ranks
from gritformer.training.settings import TrainingSettings
from gritformer.training.shared_norms import share_norms


class DivergedError(GritformerError):
    """The loss or its gradient has left the range of useful numbers."""


def finite(loss: float) -> float:
    if not math.isfinite(loss):
        raise DivergedError("the loss or its gradient is not finite")
    return loss


class Work(NamedTuple):
    """This process's part of one batch, with each label's share in the loss of the whole step."""

    batch: Batch
    shares: Float[Tensor, "rows targets"]
    is_filler: bool = False  # a process without a graph must still take part in BatchNorm's sums


class Stepper:
    """Forward, loss, backward, clipping and the update, for a model in training mode."""

    def __init__(
        self, model: nn.Module, objective: Objective, settings: TrainingSettings, ranks: Ranks = ALONE
    ) -> None:
        self.model, self.objective, self._ranks, self._device = model, objective, ranks, device_of(model)
        self._clip_norm, self._is_bf16 = settings.clip_norm or math.inf, settings.precision == "bf16"
        self._trained = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
        self._optimizers = _optimizers(model, self._trained, settings)
        self._shared_norms = share_norms(model, ranks) if ranks.count > 1 and settings.sync_norms else []

    def autocast(self) -> AbstractContextManager[object]:
        return torch.autocast(self._device.type, torch.bfloat16) if self._is_bf16 else nullcontext()

    def step(self, work: Sequence[Work], learning_rate: float) -> Float[Tensor, ""] | None:
        """Update the model once, and return the loss over all processes. Without work there is none.

        On the CPU, a step that diverges is refused. Elsewhere nothing here waits for the device, and the
        loss is then NaN.
        """
        if not work:
            return None
        for optimizer in self._optimizers:
            optimizer.zero_grad()
        loss = torch.stack([self._backward(*each) for each in work]).sum()
        self._add_up_over_ranks(loss)
        loss += 0 * nn.utils.clip_grad_norm_(self._trained.values(), self._clip_norm)
        if loss.is_cpu:
            finite(loss.item())
        for optimizer in self._optimizers:
            for group in optimizer.param_groups:
                group["lr"] = learning_rate
            optimizer.step()
        return loss

    def _backward(self, batch: Batch, shares: Float[Tensor, "rows targets"], is_filler: bool) -> Tensor:
        batch, shares = to_device(batch, self._device), sent(shares, self._device)
        for norm in self._shared_norms:
            norm.counts = not is_filler
        with self.autocast():
            outputs = self.model(batch)
        outputs = outputs.float() if self._is_bf16 else outputs
        loss = self.objective.loss(outputs, batch.y, shares, getattr(batch, "bound", None))
        loss.backward()
        return loss.detach()

    def _add_up_over_ranks(self, loss: Float[Tensor, ""]) -> None:
        """The shares are those of the whole step, so gradients are added and not averaged."""
        if self._ranks.count > 1:
            for weight in self._trained.values():
                weight.grad = torch.zeros_like(weight) if weight.grad is None else weight.grad
            self._ranks.add_up([loss, *(cast(Tensor, weight.grad) for weight in self._trained.values())])

    def state_dict(self) -> dict[str, Tensor]:
        """The optimiser's moments and counts, as `PARAMETER/KEY`."""
        return {
            f"{name}/{key}": tensor
            for name, weight in self._trained.items()
            for optimizer in self._optimizers
            for key, tensor in optimizer.state.get(weight, {}).items()
        }

    def load_state_dict(self, tensors: Mapping[str, Tensor]) -> None:
        by_weight: dict[Tensor, dict[str, Tensor]] = {}
        for path, tensor in tensors.items():
            name, key = path.split("/")
            by_weight.setdefault(self._trained[name], {})[key] = tensor
        for optimizer in self._optimizers:
            weights = (weight for group in optimizer.param_groups for weight in group["params"])
            state = {place: by_weight[weight] for place, weight in enumerate(weights) if weight in by_weight}
            optimizer.load_state_dict(optimizer.state_dict() | {"state": state})


def _optimizers(
    model: nn.Module, trained: Mapping[str, Tensor], settings: TrainingSettings
) -> list[torch.optim.Optimizer]:
    """AdamW takes every weight that Muon does not."""
    for_muon = hidden_matrices(model) if settings.optimizer == "muon" else set()
    rate, decay = settings.learning_rate, settings.weight_decay
    optimizers: list[torch.optim.Optimizer] = []
    if others := [weight for name, weight in trained.items() if name not in for_muon]:
        optimizers.append(torch.optim.AdamW(others, rate, weight_decay=decay, fused=True))
    if matrices := [weight for name, weight in trained.items() if name in for_muon]:
        optimizers.append(Muon(matrices, rate, decay))
    return optimizers
