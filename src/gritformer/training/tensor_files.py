"""Tensors in safetensors files that are written whole, and checked when they are read."""

import zlib
from collections.abc import Mapping
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, uint8

from gritformer.errors import GritformerError
from gritformer.files import atomic

Tensors = Mapping[str, Tensor]


def write_tensors(path: Path, tensors: Tensors, **notes: str) -> None:
    # Cloned, because safetensors refuses the tied weights that a user's own model may have.
    tensors = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    content = save(tensors, notes | {"crc32": _checksum(tensors)})
    with atomic(path) as temporary:
        temporary.write_bytes(content)


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    """The tensors and the notes that `write_tensors` stored."""
    try:
        with safe_open(path, "pt") as file:
            # Copied, so that nothing keeps the file mapped.
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
            notes = file.metadata() or {}
        if notes.get("crc32") == _checksum(tensors):
            return tensors, notes
    except SafetensorError:
        pass
    except OSError as error:
        raise GritformerError(f"Cannot read {path}: {error}") from None
    raise GritformerError(f"{path} is cut short or damaged. Restore it from a copy.")


def _checksum(tensors: Tensors) -> str:
    crc = 0
    for name in sorted(tensors):
        crc = zlib.crc32(tensors[name].reshape(-1).view(uint8).numpy().data, crc)
    return f"{crc:08x}"
