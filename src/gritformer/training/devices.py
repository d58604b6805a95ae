"""The device that a model runs on."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import TypeVar

import torch

from gritformer.errors import GritformerError
from gritformer.training.ranks import processes_here

Device = str | torch.device
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def count_devices() -> dict[str, int]:
    """By kind, in the order that `auto` prefers."""
    # The walks need embedding_bag, which MPS has from torch 2.10 on.
    has_mps = torch.backends.mps.is_available() and torch.__version__ >= "2.10"
    return {"cuda": torch.cuda.device_count(), "mps": int(has_mps), "cpu": 1}


def choose_device(asked: Device) -> torch.device:
    """`auto` takes CUDA, then MPS, then the CPU. Under torchrun, each process takes the GPU of its number."""
    counts = count_devices()
    kind, _, number = str(asked).partition(":")
    if kind == "auto":
        kind = next(name for name, count in counts.items() if count)
    if kind not in counts or not (number or "0").isdecimal():
        raise GritformerError(f"There is no device {str(asked)!r}. Choose auto, cpu, cuda, cuda:N or mps.")
    if kind == "cuda" and number and processes_here() > 1:
        raise GritformerError("Each process takes a GPU of its own. Give --device cuda, without a number.")
    index = int(number or (os.environ.get("LOCAL_RANK", "0") if kind == "cuda" else 0))
    if index >= counts[kind]:
        raise GritformerError(
            f"There is no device {kind}:{index}: torch {torch.__version__} finds {counts[kind]} of those. "
            "Choose another --device, start fewer processes, or install a torch that is built for it."
        )
    return torch.device(kind, index) if kind == "cuda" else torch.device(kind)


def free_on_gpu(device: torch.device) -> int:
    """In bytes, with what torch's allocator holds but does not use."""
    spare = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + spare


def own_generators(device: torch.device) -> AbstractContextManager[object]:
    """The caller's random numbers go on afterwards as if nothing had been drawn."""
    return torch.random.fork_rng([device] if device.type == "cuda" else [])


def seed_generators(seed: int, device: torch.device) -> None:
    """GRIT's masks follow the host's generator, and those of other models the device's."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.default_generators[device.index].manual_seed(seed)
    elif device.type == "mps":
        torch.mps.manual_seed(seed)


def ahead(prepare: Callable[[_Item], _Result], items: Iterable[_Item], lead: int = 2) -> Iterator[_Result]:
    """As `map`, with a thread that keeps `lead` results ready."""
    with ThreadPoolExecutor(1) as thread:
        pending: deque[Future[_Result]] = deque()
        for item in items:
            pending.append(thread.submit(prepare, item))
            if len(pending) > lead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
