"""Moving a batch to a device, with what the host has found out about it."""

import copy
from dataclasses import dataclass

import torch
from torch import Tensor

from gritformer.graphs.topology import GraphBatch, Topology, sent


def to_device(batch: GraphBatch, device: torch.device) -> GraphBatch:
    """A batch from the host, checked there, so that a model can run on it without waiting for the device."""
    if device.type == "cpu":
        return batch
    moved = copy.copy(batch).apply(lambda each: sent(each, device) if isinstance(each, Tensor) else each)
    if batch.edge_index.is_cpu:
        moved.checked_topology = _Checked(Topology.from_batch(batch).to(device), _marks(moved))
    return moved


@dataclass(frozen=True)
class _Checked:
    """What `to_device` leaves on a batch. A model may replace or edit the edges, and it is then void."""

    topology: Topology
    marks: list[tuple[Tensor | None, int]]

    def describes(self, batch: GraphBatch) -> bool:
        both = zip(self.marks, _marks(batch), strict=True)
        return all(old is new and before == now for (old, before), (new, now) in both)


def _marks(batch: GraphBatch) -> list[tuple[Tensor | None, int]]:
    """The tensors that a topology comes from, each with its number of edits."""
    tensors = (getattr(batch, name, None) for name in ("edge_index", "edge_weight", "ptr"))
    return [(each, 0 if each is None or each.is_inference() else each._version) for each in tensors]
