"""What this installation can do, and what a run holds, as titled lines."""

import csv
import platform
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import torch

from gritformer.data.features.inference import describe_features
from gritformer.data.store import cache_folder
from gritformer.data.summary import describe_targets
from gritformer.errors import counted, listed
from gritformer.ops import choose_backend
from gritformer.ops.cpu import library
from gritformer.training.devices import choose_device
from gritformer.training.folder import FORMAT, Manifest, RunFolder, this_version

_LIBRARIES = ("torch", "torch-geometric", "rdkit", "polars", "numpy", "scikit-learn", "triton")
_USUAL_HEADS = (8, 8)


def describe_installation() -> dict[str, str]:
    device, gpus = choose_device("auto"), map(torch.cuda.get_device_name, range(torch.cuda.device_count()))
    lines = {
        "Version": f"{this_version()}, which writes runs of format {FORMAT}",
        "Python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        "Libraries": ", ".join(f"{name} {found}" for name in _LIBRARIES if (found := _version(name))),
        "Device": ", ".join([str(device), *(f"GPU {index} is {name}" for index, name in enumerate(gpus))]),
        "Backend": _backend(device),
    }
    if device.type != "cpu":
        lines["On the CPU"] = _backend(torch.device("cpu"))
    if built := library.instruction_sets():
        lines["Instructions"] = f"{library.instruction_set()}, of {', '.join(built)}"
    return lines | {"Threads": str(torch.get_num_threads()), "Cache": str(cache_folder())}


def describe_run(folder: RunFolder) -> dict[str, str]:
    """From its descriptions alone, so that a run of the user's own model needs no code."""
    manifest = folder.read_manifest()
    schema, settings = manifest.data_schema, manifest.settings
    lines = {
        "Run": f"{folder.path}, of format {manifest.format}, written by {manifest.written_by}",
        "Model": manifest.model,
    }
    if ":" not in manifest.model:
        lines["Model"] += f" of depth {settings.model.layers} and width {settings.model.width}"
    if folder.is_finished:
        lines["Model"] += f", {folder.read_json('metrics.json')['parameters']:,} parameters"
    if (members := settings.training.ensemble) > 1:
        lines["Model"] += f", in an ensemble of {members}"
    if manifest.started_from:
        lines["Fine-tunes"] = manifest.started_from
    if schema.featuriser:
        lines["Reads"] = f"molecules, with the {schema.featuriser} featuriser"
    else:
        lines |= {"Nodes": describe_features(schema.nodes), "Edges": describe_features(schema.edges)}
    if columns := [each.name for each in schema.descriptors.columns]:
        lines["Also needs"] = listed(columns)
    if schema.regenerated:
        lines["Origin"] = f"regenerated {schema.regenerated}, not the published benchmark"
    lines |= {"Task": f"{schema.task}, per {schema.level}", "Targets": describe_targets(schema)}
    return lines | {"Training": _progress(folder, manifest)}


def _version(package: str) -> str | None:
    try:
        return version(package)
    except PackageNotFoundError:
        return None


def _backend(device: torch.device) -> str:
    name, reason = choose_backend("auto", device, torch.float32, _USUAL_HEADS)
    return f"{name}, because {reason}" if reason else f"{name}, a fused kernel; or torch, the reference"


def _progress(folder: RunFolder, manifest: Manifest) -> str:
    if manifest.data_fingerprint is None:
        return "done elsewhere, and converted"
    if not folder.is_finished:
        members = map(folder.member, range(manifest.settings.training.ensemble))
        epochs = sum(_rows(member.path / "history.csv") for member in members)
        return f"unfinished after {counted(epochs, 'epoch')}; train --resume goes on"
    metrics = folder.read_json("metrics.json")
    return (
        f"{counted(metrics['epochs'], 'epoch')} in {metrics['seconds']:,.0f} s on the backend "
        f"{metrics['backend']}; the best was epoch {metrics['best_epoch']}"
    )


def _rows(table: Path) -> int:
    return len(list(csv.DictReader(table.read_text("utf-8").splitlines()))) if table.is_file() else 0
