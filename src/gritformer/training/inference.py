"""A model's raw outputs for many graphs."""

from collections.abc import Iterable, Iterator

import numpy as np
import torch
from jaxtyping import Float
from torch_geometric.data import Batch

from gritformer.graphs.transfer import to_device
from gritformer.training.batching import Graphs, ordered_batches
from gritformer.training.memory import Sizes
from gritformer.training.models import Model, device_of

# Larger batches are no faster on a CPU.
_MAX_GRAPHS, _MAX_PAIRS = 256, 65_536


def inference_batches(sizes: Sizes, graphs: Graphs) -> Iterator[Graphs]:
    """The graphs in order, in batches that fit in memory. One that cannot fit is refused at once."""
    max_pairs = sizes.affordable_pairs(graphs, _MAX_GRAPHS, _MAX_PAIRS, training=False)
    return ordered_batches(graphs, sizes.pairs, _MAX_GRAPHS, max_pairs)


@torch.no_grad()
def infer(model: Model, batches: Iterable[Batch]) -> Float[np.ndarray, "rows outputs"]:
    """This leaves the model in evaluation mode."""
    if model.training:
        model.eval()
    device = device_of(model)
    outputs = [model(to_device(batch, device)) for batch in batches]
    return torch.cat(outputs).cpu().numpy() if outputs else np.empty((0, model.outputs), np.float32)
