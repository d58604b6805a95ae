"""Writing tables as text or as a workbook, so that users' text stays text."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import IO

import polars as pl

from gritformer.data import cells
from gritformer.errors import GritformerError, counted, notice

_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_NUMBER = r"^\s*[+-]?(\d[\d.,]*|[.,]\d+)([eE][+-]?\d+)?\s*$"
_PLAIN_NUMBER = re.compile(r"(?!.{16})-?(0|[1-9]\d*)(\.\d*[1-9])?", re.ASCII)  # Excel shows it unchanged
_EXCEL_ROWS, _EXCEL_COLUMNS, _EXCEL_CHARACTERS = 1_048_575, 16_384, 32_767


def write_json_lines(tables: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    for table in tables:
        file.write(_flat(table, nested=True).write_ndjson().encode())


def write_delimited(
    tables: Iterable[pl.DataFrame], file: IO[bytes], separator: str, escape_formulas: bool, name: Path
) -> None:
    """`name` is what messages call the file, here and below."""
    escaped = 0
    for index, table in enumerate(map(_flat, tables)):
        header = [] if index else [pl.DataFrame({column: [column] for column in table.columns})]
        for each in (*header, table):
            if escape_formulas:
                each, count = _escaped(each)
                escaped += count
            file.write(each.write_csv(include_header=False, separator=separator).encode())
    if escaped:
        notice(
            f"{counted(escaped, 'cell')} of {name} got a leading apostrophe, so that no spreadsheet runs "
            "text as formulas. To avoid that, pass --no-escape-formulas, or write .xlsx or .parquet."
        )


def write_excel(tables: Iterable[pl.DataFrame], path: Path, scratch_folder: Path, name: Path) -> None:
    import xlsxwriter

    options = {"constant_memory": True, "strings_to_formulas": False, "strings_to_urls": False}
    options |= {"nan_inf_to_errors": True, "use_zip64": True}
    book = xlsxwriter.Workbook(path, options | {"tmpdir": scratch_folder})
    sheet, row = book.add_worksheet("predictions"), 0
    try:
        for table in map(_flat, tables):
            check_fits_excel(row - 1 + table.height, table.width, name)
            for values in table.rows() if row else [table.columns, *table.rows()]:
                for column, value in enumerate(values):
                    if value is None or isinstance(value, bool | float):
                        sheet.write(row, column, value)
                    elif row and _PLAIN_NUMBER.fullmatch(str(value)):
                        sheet.write_number(row, column, float(value))
                    elif sheet.write_string(row, column, str(value)):
                        raise _past_excel(f"{_EXCEL_CHARACTERS:,} characters in a cell", name)
                row += 1
    finally:
        try:
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise OSError(str(error)) from error


def check_fits_excel(rows: int, columns: int, name: Path) -> None:
    if rows > _EXCEL_ROWS or columns > _EXCEL_COLUMNS:
        raise _past_excel(f"{_EXCEL_ROWS:,} rows and {_EXCEL_COLUMNS:,} columns", name)


def _past_excel(limit: str, name: Path) -> GritformerError:
    return GritformerError(f"{name} would be past Excel's limit of {limit}. Write .csv or .parquet.")


def _flat(table: pl.DataFrame, nested: bool = False) -> pl.DataFrame:
    """With text in place of what a text format cannot hold. JSON can hold `nested` values."""
    unfit = (pl.Binary, pl.Duration, pl.Categorical, pl.Enum)
    return pl.DataFrame(
        cells.text(column) if column.dtype in unfit or (column.dtype.is_nested() and not nested) else column
        for column in table
    )


def _escaped(table: pl.DataFrame) -> tuple[pl.DataFrame, int]:
    columns, count = [], 0
    for column in table:
        if column.dtype == pl.String:
            runs = (column.str.contains(_FORMULA) & ~column.str.contains(_NUMBER)).fill_null(False)
            column = ("'" + column).zip_with(runs, column).alias(column.name)
            count += int(runs.sum())
        columns.append(column)
    return pl.DataFrame(columns), count
