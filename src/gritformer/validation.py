"""Checks on the settings and numbers that users give, with one plain message for a mistake."""

import operator
import re
from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from gritformer.errors import GritformerError, unknown_name

_Settings = TypeVar("_Settings", bound=BaseModel)


def validated(kind: type[_Settings], values: Mapping[str, Any]) -> _Settings:
    for key in values:
        if key not in kind.model_fields:
            raise unknown_name("setting", key, kind.model_fields)
    try:
        return kind(**values)
    except ValidationError as error:
        raise explained(error) from None


def explained(error: ValidationError) -> GritformerError:
    """The first fault. A setting that takes one of several types has one complaint for each."""
    first = error.errors()[0]
    faults = [fault for fault in error.errors() if fault["loc"][:1] == first["loc"][:1]]
    reasons = [fault["msg"].removeprefix("Value error, ").removeprefix("Input ") for fault in faults]
    if not first["loc"]:
        return GritformerError(f"The settings do not fit together: {reasons[0]}.")
    name, value = str(first["loc"][0]), first["input"]
    if all(fault["type"] == "literal_error" for fault in faults):
        return unknown_name(name, str(value), re.findall("'(.*?)'", " ".join(reasons)))
    return GritformerError(f"{name} cannot be {value!r}: it {', or '.join(reasons)}.")


def whole(name: str, value: Any, least: int = 1) -> int:
    """The value as a Python int. NumPy's and torch's integers will do."""
    try:
        if (number := operator.index(value)) >= least:
            return number
    except TypeError:
        pass
    raise GritformerError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def require_positive(**numbers: float) -> None:
    for name, number in numbers.items():
        if not number > 0:
            raise GritformerError(f"{name} must be greater than 0, not {number}.")
