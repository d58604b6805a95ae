"""The vectors that a model makes of graphs and nodes on the way to its outputs."""

import threading
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch_geometric.data import Batch

from gritformer.baselines.own import OwnModel
from gritformer.errors import GritformerError
from gritformer.graphs.transfer import to_device
from gritformer.nn.heads import Head
from gritformer.training.inference import infer
from gritformer.training.models import Model, device_of

Vectors = Float[np.ndarray, "rows width"]


def infer_with_vectors(
    model: Model, batches: Iterable[Batch]
) -> tuple[Float[np.ndarray, "rows outputs"], Vectors | None]:
    """The outputs and, from the same pass, what the head reads. A user's own model may have no such thing."""
    head = getattr(_module(model), "head", None)
    if not isinstance(head, nn.Module):
        return infer(model, batches), None
    caller, read = threading.get_ident(), []

    def note(_: nn.Module, arguments: tuple[Any, ...]) -> None:
        first = arguments[0] if arguments else None
        if threading.get_ident() == caller and isinstance(first, Tensor) and first.ndim == 2:
            read.append(first.float().cpu().numpy().copy())

    with head.register_forward_pre_hook(note):
        outputs = infer(model, batches)
    has_a_vector_a_row = len({each.shape[1] for each in read}) == 1 and sum(map(len, read)) == len(outputs)
    return outputs, np.concatenate(read) if has_a_vector_a_row else None


def _learnt_vectors(model: Model, batch: Batch) -> Vectors:
    """What the head reads for each row of the outputs, without the descriptors."""
    if (vectors := infer_with_vectors(model, [batch])[1]) is None:
        raise GritformerError(
            f"{type(_module(model)).__name__} has no {model.level} vectors. "
            f"Give it an attribute `head`: a module that is called with one vector per {model.level}."
        )
    head = getattr(_module(model), "head", None)
    return vectors[:, : vectors.shape[1] - head.descriptors] if isinstance(head, Head) else vectors


@torch.no_grad()
def node_states(model: Model, batch: Batch) -> Vectors:
    if model.level == "node":
        return _learnt_vectors(model, batch)
    encode = getattr(_module(model), "encode", None)
    states = encode(to_device(batch, device_of(model))) if callable(encode) else None
    if not isinstance(states, Tensor) or states.shape[:-1] != (batch.num_nodes,):
        raise GritformerError(
            f"{type(_module(model)).__name__} has no node vectors. "
            "Give it a method `encode(batch)` that returns one per node."
        )
    return states.float().cpu().numpy()


def graph_vectors(model: Model, batch: Batch) -> Vectors:
    """A model of nodes has no pooling of its own, and gets the mean."""
    if model.level == "graph":
        return _learnt_vectors(model, batch)
    ptr = batch.ptr.cpu().numpy()
    return np.add.reduceat(_learnt_vectors(model, batch), ptr[:-1]) / np.diff(ptr)[:, None].astype(np.float32)


def _module(model: Model) -> nn.Module:
    return model.module if isinstance(model, OwnModel) else model
