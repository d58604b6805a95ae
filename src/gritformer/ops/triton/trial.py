"""Whether the Triton kernels can run here, and whether they then compute the right thing."""

import math
import os
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec

import torch
from torch import Tensor

from gritformer.errors import notice
from gritformer.graphs import Pairs, Topology
from gritformer.ops import reference
from gritformer.ops.operands import Attended, AttentionWeights, Dropout, PairState
from gritformer.ops.triton import attention
from gritformer.ops.triton.launch import MAX_LANES, padded

_SIZES = [1, 3, 34]  # the last needs more than one tile
_TOLERANCE = 2e-3


def obstacle(device: torch.device, shape: tuple[int, int]) -> str | None:
    if device.type != "cuda" and (device.type, os.environ.get("TRITON_INTERPRET")) != ("cpu", "1"):
        return f"the model is on {device.type}, and Triton needs CUDA"
    if not _is_installed():
        return "Triton is not installed; pip install triton"
    if (lanes := math.prod(padded(*shape))) > MAX_LANES:
        return f"the heads and their width round up to {lanes} channels, and Triton's tiles hold {MAX_LANES}"
    return None


@cache
def fault(device: torch.device, dtype: torch.dtype, shape: tuple[int, int]) -> str | None:
    """Compare outputs and gradients with the reference's on a small batch, once for each device and shape."""
    try:
        # The caller may be in any mode, or inside a checkpoint, which must not count these tensors.
        with (
            torch.inference_mode(False),
            torch.enable_grad(),
            torch.autocast(device.type, enabled=False),
            torch.autograd.graph.saved_tensors_hooks(Tensor.detach, Tensor.detach),
        ):
            expected = _results(reference.pair_attention, torch.device("cpu"), torch.float64, *shape)
            found = _results(attention.pair_attention, device, dtype, *shape)
        if all(
            (ours - right).norm() <= _TOLERANCE * right.norm()
            for ours, right in zip(found, expected, strict=True)
        ):
            return None
        reason = f"Triton's kernels disagree with the reference on {device}"
    except Exception as error:  # the compiler, the driver and the launch each have their own kinds
        reason = f"Triton's kernels fail on {device} ({' '.join(repr(error).split())[:200]})"
    notice(f"{reason}, so the slower torch backend is used.")
    return reason


@cache
def _is_installed() -> bool:
    return find_spec("triton") is not None


def _results(
    operator: Callable[..., Attended], device: torch.device, dtype: torch.dtype, heads: int, head_width: int
) -> list[Tensor]:
    generator, width = torch.Generator().manual_seed(0), heads * head_width
    pairs = Pairs.from_topology(Topology.from_edges(torch.empty(2, 0), torch.tensor(_SIZES))).to(device)

    def drawn(*shape: int, step: float = 1 / 32) -> Tensor:
        """Few bits, so that ρ's argument is exact in any precision: near 0, ρ' would magnify its rounding."""
        return (torch.randint(-4, 5, shape, generator=generator) * step).to(device, dtype).requires_grad_()

    x, z = drawn(pairs.num_nodes, width, step=0.25), drawn(len(pairs), width, step=0.25)
    square, vector, by_head = (width, width), (width,), (heads, head_width)
    shapes = square, vector, square, square, (2 * width, width), (2 * width,), by_head, (*by_head, head_width)
    weights = AttentionWeights(*(drawn(*each) for each in (*shapes, square, vector)))
    dropout = Dropout(0.25, 0.25, torch.arange(5, dtype=torch.int32))
    outputs = [each for each in operator(x, PairState(z), weights, pairs, dropout) if each is not None]
    leaves = [x, z, *(each for each in weights if each is not None)]
    gradients = torch.autograd.grad(outputs, leaves, [drawn(*each.shape).detach() for each in outputs])
    return [each.detach().cpu().double() for each in (*outputs, *gradients)]
