"""Features from lists and from table columns."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import polars as pl

from gritformer.data import cells, limits
from gritformer.data.packed import Kind, Matrix, word_code
from gritformer.errors import GritformerError


def from_lists(values: Any, name: str) -> Matrix:
    """From a list or array with one entry, or one list, per row. Columns are `name[0]`, `name[1]`, …"""
    try:
        array = np.asarray(values)
    except ValueError:
        array = np.empty(())
    if array.ndim not in (1, 2):
        raise GritformerError(f"{name} must be a list of values, or of lists of one length")
    flat = array.ndim == 1
    array = array[:, None] if flat and len(array) else array
    if not array.size:
        return Matrix.featureless(len(array))
    limits.check(array.shape[1], limits.COLUMNS, "columns", name)
    names = [f"{name}[{index}]" for index in range(array.shape[1])]
    if array.dtype.kind in "biu":
        return Matrix(array.astype(np.int64), dict.fromkeys(names, "integer"))
    if array.dtype.kind != "f":
        columns = [values] if flat else zip(*values, strict=True)
        texts = (
            pl.Series(label, [cells.cell_text(value) for value in column], pl.String)
            for label, column in zip(names, columns, strict=True)
        )
        return from_columns(list(texts), len(array), ".", lambda _: name)

    kinds: dict[str, Kind] = dict.fromkeys(names, "float")
    if not flat and isinstance(values, list):  # a column of integers among floats stays one
        for index, first in enumerate(values[0]):
            if isinstance(first, int) and all(isinstance(row[index], int) for row in values):
                kinds[names[index]] = "integer"
    return Matrix(array, kinds)


def from_columns(
    columns: list[pl.Series], rows: int, decimal: str | None, place: Callable[[int], str]
) -> Matrix:
    """Whole numbers are integers unless they are written, or typed, as floats."""
    usual = None if decimal else cells.table_decimal_mark(pl.DataFrame(columns[:200]))
    values = []
    words: dict[int, str] = {}
    kinds: dict[str, Kind] = {}
    for column in _entries(columns, place):
        if column.dtype.is_numeric() or column.dtype == pl.Boolean:
            numbers = column.cast(pl.Float64).to_numpy()
            kinds[column.name] = (
                "integer" if column.dtype.is_integer() or column.dtype == pl.Boolean else "float"
            )
        else:
            numbers = cells.numbers(column, decimal, usual, place)
            is_word = np.isnan(numbers) & ~cells.is_missing(column).to_numpy()
            kinds[column.name] = "float" if column.str.contains(r"[.,eE]").any() else "integer"
            if is_word.any():
                found = column.filter(is_word)
                codes = {word: word_code(word) for word in found.unique()}
                numbers[is_word] = found.replace_strict(codes).to_numpy()
                words |= {code: word for word, code in codes.items()}
                kinds[column.name] = "text"
        if np.isnan(numbers).all():
            del kinds[column.name]
        else:
            values.append(numbers)
    return Matrix(np.column_stack(values), kinds, words) if values else Matrix.featureless(rows)


def _entries(columns: list[pl.Series], place: Callable[[int], str]) -> Iterable[pl.Series]:
    """Numeric columns as they are, the others as text, and a column of lists as one column per entry."""
    for column in columns:
        if not (column.dtype.is_numeric() or column.dtype == pl.Boolean):
            column = cells.text(column)
        if column.dtype != pl.String or not cells.holds_lists(column):
            yield column
            continue
        lists = cells.items(column)
        width = int(lists.list.len().fill_null(0).to_numpy().max())
        limits.check(width, limits.COLUMNS, "columns", f"{place(0)}: {column.name!r}")
        for index in range(width):
            yield lists.list.get(index, null_on_oob=True).alias(f"{column.name}[{index}]")


def edge_attributes(
    columns: list[pl.Series], rows: int, decimal: str | None, place: Callable[[int], str]
) -> tuple[Matrix, np.ndarray | None]:
    """The edges' features, and their weights if a column is named so."""
    name = next(
        (column.name for column in columns if cells.folded(column.name) in ("weight", "edge_weight")), None
    )
    features = from_columns([column for column in columns if column.name != name], rows, decimal, place)
    if name is None:
        return features, None
    texts = cells.text(next(column for column in columns if column.name == name))
    with np.errstate(over="ignore"):
        return features, cells.numbers(texts, decimal, None, place).astype(np.float32)
