"""What this installation can do, and what a run holds, as titled lines."""

import platform
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import torch

from gritformer.data.store import cache_folder
from gritformer.data.summary import describe_schema
from gritformer.errors import counted
from gritformer.ops import choose_backend
from gritformer.ops.cpu import library
from gritformer.training.devices import choose_device
from gritformer.training.folder import FORMAT, Manifest, RunFolder
from gritformer.training.uncertainty.calibration import Calibration
from gritformer.version import __version__

_LIBRARIES = ("torch", "torch-geometric", "rdkit", "polars", "numpy", "scikit-learn", "triton")
_USUAL_HEADS = (8, 8)


def describe_installation() -> dict[str, str]:
    device, gpus = choose_device("auto"), map(torch.cuda.get_device_name, range(torch.cuda.device_count()))
    lines = {
        "Version": f"gritformer {__version__}, which writes runs of format {FORMAT}",
        "Python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        "Libraries": ", ".join(f"{name} {found}" for name in _LIBRARIES if (found := _version(name))),
        "Device": ", ".join([str(device), *(f"GPU {index} is {name}" for index, name in enumerate(gpus))]),
        "Backend": _backend(device),
    }
    if device.type != "cpu":
        lines["On the CPU"] = _backend(torch.device("cpu"))
    if built := library.instruction_sets():
        lines["Instructions"] = f"{library.instruction_set()} (this processor runs {', '.join(built)})"
    return lines | {"Threads": str(torch.get_num_threads()), "Cache": str(cache_folder())}


def describe_run(folder: RunFolder) -> dict[str, str]:
    """No model is built, so that a run of the user's own needs no code. Damaged weights are refused."""
    manifest, metrics = folder.read_manifest(), folder.read_metrics()
    schema, settings = manifest.data_schema, manifest.settings
    members = [folder.member(index) for index in range(settings.training.ensemble)]
    for member in members:
        if metrics or member.weights_path.exists():
            member.read_weights()
    if metrics and manifest.data_fingerprint:
        Calibration.read(folder.calibration_path)

    model = manifest.model
    model += f" of depth {settings.model.layers} and width {settings.model.width}" * (":" not in model)
    model += f", {metrics['parameters']:,} parameters" if metrics else ""
    model += f", in an ensemble of {len(members)}" * (len(members) > 1)
    lines = {"Run": f"{folder.path}, of format {manifest.format}, written by {manifest.written_by}"}
    lines |= describe_schema(schema) | {"Model": model}
    if schema.descriptors.rdkit:
        lines["Also read"] += f" (trained with RDKit {schema.descriptors.rdkit[0]})"
    if manifest.started_from:
        lines["Fine-tunes"] = manifest.started_from
    return lines | {"Training": _progress(manifest, metrics, members)}


def _version(package: str) -> str | None:
    try:
        return version(package)
    except PackageNotFoundError:
        return None


def _backend(device: torch.device) -> str:
    name, reason = choose_backend("auto", device, torch.float32, _USUAL_HEADS)
    return f"{name}, because {reason}" if reason else f"{name}, a fused kernel; or torch, the reference"


def _progress(manifest: Manifest, metrics: dict[str, Any], members: list[RunFolder]) -> str:
    if manifest.data_fingerprint is None:
        return "done elsewhere, and converted"
    if metrics:
        return (
            f"{counted(metrics['epochs'], 'epoch')} in {metrics['seconds']:,.0f} s on the backend "
            f"{metrics['backend']}; the best was epoch {metrics['best_epoch']}"
        )
    training, histories = manifest.settings.training, (member.path / "history.csv" for member in members)
    done = (len(path.read_bytes().splitlines()[1:]) if path.is_file() else 0 for path in histories)
    planned = f"{'at least ' * bool(training.min_steps)}{counted(training.epochs, 'epoch')}"
    return f"unfinished after {', '.join(map(str, done))} of {planned}; train --resume goes on"
