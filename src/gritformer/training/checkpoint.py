"""All that training needs to go on from where it stopped, in one safetensors file."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from gritformer.errors import GritformerError, notice
from gritformer.training.tensor_files import Tensors, read_tensors, write_tensors


class Position(BaseModel):
    """How far training has come. Shuffling and dropout follow from the seed and `step`."""

    model_config = ConfigDict(ser_json_inf_nan="constants")

    # What the arithmetic depends on, beside the settings.
    backend: str
    device: str
    processes: int
    threads: int
    batch_pairs: int

    step: int = 0
    first_loss: float | None = None
    best_epoch: int = 0
    best_merit: tuple[float, float] | None = None
    history: list[dict[str, int | float | None]] = []

    # The epoch in progress.
    loss_sum: float = 0.0
    loss_count: int = 0
    seconds: float = 0.0


@dataclass(frozen=True)
class Checkpoint:
    position: Position
    model: Tensors
    optimizer: Tensors
    best: Tensors


_GROUPS = ("model", "optimizer", "best")


def save_checkpoint(folder: Path, checkpoint: Checkpoint) -> None:
    """Write it, and keep the one before in case this one is damaged later."""
    tensors = {
        f"{group}/{name}": tensor for group in _GROUPS for name, tensor in getattr(checkpoint, group).items()
    }
    write_tensors(
        folder / f"checkpoint-{checkpoint.position.step:09}.safetensors",
        tensors,
        position=checkpoint.position.model_dump_json(),
    )
    prune_checkpoints(folder, keep=2)


def load_checkpoint(folder: Path) -> Checkpoint | None:
    """The newest checkpoint that is whole, or None if none was written."""
    damaged: list[Path] = []
    for path in _newest_first(folder):
        try:
            tensors, notes = read_tensors(path)
            position = Position.model_validate_json(notes.get("position", ""))
        except ValueError:
            damaged.append(path)
            continue
        for newer in damaged:
            notice(f"{newer} is cut short or damaged. Training goes on from {path.name}.")
            newer.replace(newer.with_suffix(".damaged"))
        return Checkpoint(position, *(_group(tensors, group) for group in _GROUPS))
    if damaged:
        raise GritformerError(
            f"{damaged[0]} is cut short or damaged, and there is no whole checkpoint before it. "
            "Restore it from a copy, or delete the run's checkpoints to train from the start."
        )
    return None


def prune_checkpoints(folder: Path, keep: int) -> None:
    for path in _newest_first(folder)[keep:]:
        path.unlink()


def _group(tensors: Tensors, group: str) -> Tensors:
    prefix = f"{group}/"
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}


def _newest_first(folder: Path) -> list[Path]:
    return sorted(folder.glob("checkpoint-*.safetensors"), reverse=True)
