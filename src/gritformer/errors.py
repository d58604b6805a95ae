"""What the package raises and warns about when the cause lies with the user, and how it words that."""

import sys
import warnings
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

_NOT_THE_USERS = ("gritformer", "contextlib", "functools")


class GritformerError(ValueError):
    """A mistake that the user can mend. The message says where it is, and how."""


class GritformerWarning(UserWarning):
    """A notice: work goes on, but the user should know."""


def notice(message: str) -> None:
    """The warning points at the user's line that led here."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _NOT_THE_USERS:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, GritformerWarning, stacklevel=level)


def unknown_name(kind: str, name: str, known: Iterable[str]) -> GritformerError:
    """The error for a mistyped name, with the nearest valid one or else a list of them."""
    by_folded = {option.casefold(): option for option in known}
    if nearest := get_close_matches(name.casefold(), by_folded, n=1):
        return GritformerError(f"There is no {kind} {name!r}. Did you mean {by_folded[nearest[0]]!r}?")
    options = list(by_folded.values())
    return GritformerError(f"There is no {kind} {name!r}. Choose from: {listed(options, 20)}.")


def listed(items: Sequence[object], most: int = 8) -> str:
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(repr(item) for item in items[:most]) + more


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + "s" * (count != 1)
