"""calibration.safetensors: what a run measures on its own data once training has ended."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch

from gritformer.errors import GritformerError
from gritformer.training.attribution import Average
from gritformer.training.tensor_files import read_tensors, write_tensors
from gritformer.training.uncertainty.domain import Domain
from gritformer.training.uncertainty.intervals import Intervals
from gritformer.training.uncertainty.probabilities import Scaling

_PARTS = {"intervals": Intervals, "scaling": Scaling, "domain": Domain, "average": Average}


@dataclass(frozen=True)
class Calibration:
    intervals: Intervals | None = None  # for numbers
    scaling: Scaling | None = None  # for classes
    domain: Domain | None = None
    average: Average | None = None  # the baseline of explanations

    def write(self, path: Path) -> None:
        tensors = {
            f"{name}/{field}": torch.tensor(array)
            for name, part in vars(self).items()
            if part is not None
            for field, array in vars(part).items()
        }
        write_tensors(path, tensors)

    @classmethod
    def read(cls, path: Path) -> Self:
        arrays: dict[str, dict[str, Any]] = {}
        for key, tensor in read_tensors(path)[0].items():
            name, _, field = key.partition("/")
            arrays.setdefault(name, {})[field] = tensor.numpy()
        try:
            return cls(**{name: _PARTS[name](**fields) for name, fields in arrays.items()})
        except (KeyError, TypeError):
            raise GritformerError(f"{path} is damaged, or needs a newer gritformer.") from None
