"""Tables of any format, as frames that carry each row's place in its file."""

import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path

import polars as pl

from gritformer.data import limits
from gritformer.data.block import ROWS, annotated
from gritformer.data.molecules.parsing import is_smiles
from gritformer.data.readers import delimited, text
from gritformer.data.readers.columns import Finder, holds_smiles
from gritformer.data.readers.delimited import Row
from gritformer.data.readers.workbooks import Workbook
from gritformer.errors import GritformerError, listed, unknown_name

_MAGIC = {b"PAR1": "parquet", b"PK\x03\x04": "workbook", b"\xd0\xcf\x11\xe0": "workbook"}


def binary_kind(path: Path) -> str | None:
    with text.binary(path) as file:
        return _MAGIC.get(file.read(4))


def read_table(path: Path, finder: Finder, role: str, sheet: str | None = None) -> Iterator[pl.DataFrame]:
    """`role` is that of the column by which the header is known."""
    kind = binary_kind(path)
    if kind == "parquet":
        return _parquet(path)
    if kind == "workbook":
        sheet, rows = _sheet(path, sheet or finder.settings.sheet, finder, role)
        return from_rows(rows, f"{path}, sheet {sheet!r}", finder, role)
    return from_rows(delimited.rows(path, finder, role), str(path), finder, role)


def from_frame(frame: pl.DataFrame, origin: str, start: int = 0) -> Iterator[pl.DataFrame]:
    limits.check(frame.width, limits.COLUMNS, "columns", origin)
    for first in range(0, frame.height, ROWS):
        piece = frame.slice(first, ROWS)
        yield annotated(piece, origin, range(start + first, start + first + piece.height))


def from_rows(rows: Iterable[Row], origin: str, finder: Finder, role: str) -> Iterator[pl.DataFrame]:
    """Rows of text as people save them: with a title, blank lines, stray delimiters or no header."""
    rows = iter(rows)
    head = list(islice(rows, delimited.SAMPLE))
    if not any(cell.strip() for _, row in head for cell in row):
        return
    at = finder.header([row for _, row in head], role)
    header, below = [cell.strip() for cell in head[at][1]], [row for _, row in head[at + 1 :]]
    limits.check(len(header), limits.COLUMNS, "columns", origin)
    if role == "smiles" and not finder.names_key(header, role) and _is_data(header, below):
        header, at = [""] * len(header), at - 1
        below.append(head[at + 1][1])
    while (
        len(header) > 1
        and not header[-1]
        and not any("".join(row[len(header) - 1 :]).strip() for row in below)
    ):
        header.pop()
    names, width = unique_names(header), len(header)

    body = _without_blank_lines(chain(head[at + 1 :], rows), width)
    start = 0
    while piece := list(islice(body, ROWS)):
        problems = [
            f"the row has {len(row)} cells and the header {width}; "
            "put quotes around a cell that holds the delimiter"
            if len(row) > width and "".join(row[width:]).strip()
            else None
            for _, row in piece
        ]
        columns = zip(*(row + [""] * (width - len(row)) for _, row in piece), strict=False)
        frame = pl.DataFrame(
            pl.Series(name, [cell or None for cell in column], pl.String)
            for name, column in zip(names, columns, strict=False)
        )
        yield annotated(
            frame, origin, range(start, start + len(piece)), [line for line, _ in piece], problems
        )
        start += len(piece)


def unique_names(header: Iterable[str]) -> list[str]:
    names: dict[str, None] = {}
    for position, given in enumerate(header, 1):
        name = stem = given or f"column_{position}"
        copies = 1
        while name in names:
            copies += 1
            name = f"{stem} ({copies})"
        names[name] = None
    return list(names)


def _is_data(first: list[str], below: list[list[str]]) -> bool:
    """Whether the first row has a molecule in a column of molecules, and so is no header."""
    for position, cell in enumerate(first):
        if is_smiles(cell):
            column = [row[position] for row in below[:20] if len(row) > position and row[position].strip()]
            if 2 * sum(map(is_smiles, column)) >= len(column):
                return True
    return False


def _without_blank_lines(rows: Iterable[Row], width: int) -> Iterator[Row]:
    """Empty cells between rows of data keep their row, so that row numbers hold. Blank lines do not."""
    waiting: list[int] = []
    started, last_cell = False, 0
    for line, row in rows:
        if len(row) == 1 and row[0].startswith("```"):  # a fence, from a table that was pasted
            continue
        if any(map(str.strip, row)):
            yield from ((blank, []) for blank in waiting)
            yield line, row
            waiting, started = [], True
        elif len(row) > 1 or (width == 1 and (row or started)):  # in one column, a blank line is a cell
            waiting.append(line)
            last_cell = line if row == [""] else last_cell
    # At the end only "" counts, which is how programs write an empty cell that is alone on its line.
    yield from ((line, []) for line in waiting if line <= last_cell)


@contextmanager
def _parsing(path: Path, kind: str) -> Iterator[None]:
    """Native parsers raise many kinds of error on a damaged file, and some panic."""
    try:
        yield
    except (GritformerError, KeyboardInterrupt, SystemExit, GeneratorExit, MemoryError):
        raise
    except BaseException as error:
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        cause = str(error).partition("\n")[0][:200]
        raise GritformerError(
            f"{path} cannot be read as {kind} ({cause}). Save it again, or as CSV."
        ) from None


def _parquet(path: Path) -> Iterator[pl.DataFrame]:
    with text.binary(path) as file:
        source = path if file.seekable() else io.BytesIO(file.read())
    with _parsing(path, "Parquet"):
        lazy = pl.scan_parquet(source, glob=False)
        step = 32 * ROWS
        for start in range(0, lazy.select(pl.len()).collect().item(), step):
            yield from from_frame(lazy.slice(start, step).collect(), str(path), start)


def workbook(path: Path) -> Workbook:
    with text.binary(path) as file:
        content = file.read()
    with _parsing(path, "a workbook"):
        return Workbook(content, path)


def _sheet(path: Path, wanted: str | None, finder: Finder, role: str) -> tuple[str, Iterator[Row]]:
    book = workbook(path)
    if wanted is not None and wanted not in book.sheet_names:
        raise GritformerError(f"{path}: {unknown_name('sheet', wanted, book.sheet_names)}")
    with _parsing(path, "a workbook"):
        frames = {name: book.cells(name) for name in ([wanted] if wanted else book.sheet_names)}
    names = [name for name, frame in frames.items() if frame.height] or list(frames)
    if len(names) > 1:
        keyed = [
            name for name in names if any(finder.names_key(row, role) for row in frames[name].head(20).rows())
        ]
        if not keyed and role == "smiles":
            keyed = [name for name in names if any(map(holds_smiles, frames[name]))]
        if len(keyed) != 1:
            raise GritformerError(f"{path} has the sheets {listed(names)}. Choose one with --sheet.")
        names = keyed
    return names[0], ((line, list(row)) for line, row in enumerate(frames[names[0]].iter_rows(), 1))
