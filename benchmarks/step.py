"""Times one model on one workload, in a process of its own so that its peak memory is its own."""

import json
import math
import sys
import time
from collections.abc import Callable
from itertools import cycle
from statistics import median
from typing import Any

import psutil
import torch
from torch_geometric.data import Batch

from benchmarks.gps import GPS
from benchmarks.processes import peak_memory
from benchmarks.workloads import WORKLOADS
from gritformer import GRIT
from gritformer.graphs.transfer import to_device
from gritformer.training.devices import choose_device
from gritformer.training.losses import Objective
from gritformer.training.step import Stepper, Work

MM_SIZE = 2048


def useful_flops(pairs: int, nodes: int, layers: int, width: int, training: bool) -> int:
    """The matrix products that the equations ask for, and no recomputation."""
    per_pair, per_node = (18 * layers - 6, 48 * layers) if training else (6 * layers - 2, 16 * layers)
    return (pairs * per_pair + nodes * per_node) * width**2


def seconds(work: Callable[[], object], device: torch.device) -> float:
    wait = torch.get_device_module(device).synchronize
    wait()
    start = time.perf_counter()
    work()
    wait()
    return time.perf_counter() - start


def memory(device: torch.device) -> tuple[int, int]:
    """The bytes held now and at the peak: by tensors on a GPU, or else by the process."""
    if device.type == "cuda":
        return torch.cuda.memory_allocated(device), torch.cuda.max_memory_allocated(device)
    return psutil.Process().memory_info().rss, peak_memory()


def measure(
    workload: str,
    options: dict[str, Any],
    model: str,
    training: bool,
    steps: int,
    threads: int | None,
    device_name: str,
) -> dict[str, float]:
    """Medians over `steps` steps. `model` is a backend of GRIT, or "gps"."""
    torch.manual_seed(0)
    torch.set_num_threads(threads or torch.get_num_threads())
    device = choose_device(device_name)
    work = WORKLOADS[workload](**options)
    settings, shape = work.recipe.model, (work.node_features, work.edge_features, work.outputs, work.level)
    network = (
        GPS(*shape, settings) if model == "gps" else GRIT(*shape, backend=model, **settings.model_dump())
    ).to(device)
    fit = work.recipe.training
    stepper = Stepper(network.train(training), Objective(work.task, fit.loss, fit.balance_batches), fit)

    def step(graphs: list[Any]) -> None:
        batch = Batch.from_data_list(graphs)
        with torch.set_grad_enabled(training):
            if training:
                stepper.step([Work(batch, stepper.objective.shares(batch.y))], fit.learning_rate)
            else:
                network(to_device(batch, device))

    # Memory is read after the warm-up, before the yardstick's matrices add to it.
    before, batches = memory(device)[0], cycle(work.batches)
    for _ in range(min(steps, 4 if len(work.batches) > 1 else 2)):
        step(next(batches))
    peak = memory(device)[1]

    # A shared machine's speed drifts, so the yardstick is taken afresh about once a second.
    left, right, product = (torch.randn(MM_SIZE, MM_SIZE, device=device) for _ in range(3))
    torch.mm(left, right, out=product)
    rows, rate, since_yardstick = [], 0.0, math.inf
    for _ in range(steps):
        graphs = next(batches)
        batch = Batch.from_data_list(graphs)
        pairs = int(network.count_pairs(batch).sum()) if isinstance(network, GRIT) else 0
        flops = useful_flops(pairs, batch.num_nodes, settings.layers, settings.width, training)
        if since_yardstick > 1:
            rate = (
                2
                * MM_SIZE**3
                / median(seconds(lambda: torch.mm(left, right, out=product), device) for _ in range(3))
            )
            since_yardstick = 0
        elapsed = seconds(lambda graphs=graphs: step(graphs), device)
        since_yardstick += elapsed
        encoding = seconds(lambda batch=batch: network.precompute(to_device(batch, device)), device)
        rows.append((pairs, elapsed, encoding, rate, flops / elapsed / rate))
    medians = zip(
        ("pairs", "seconds", "encoding", "mm_rate", "efficiency"), zip(*rows, strict=True), strict=True
    )
    result = {name: median(column) for name, column in medians} | {"peak": peak, "added": peak - before}
    if isinstance(network, GRIT):
        result["estimate"] = network.memory_needed(batch.num_nodes, pairs, training)
    return result


if __name__ == "__main__":
    print(json.dumps(measure(**json.loads(sys.argv[1]))))
