"""Writing a table so that the file appears whole, and an interrupted job can go on."""

import gzip
import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Self, cast

import filelock
import polars as pl

from gritformer.data import formats
from gritformer.errors import GritformerError, unknown_name
from gritformer.files import atomic, writing

_TEXT = (".csv", ".tsv", ".jsonl")
_FORMATS = (*_TEXT, ".parquet", ".xlsx", *(f"{suffix}.gz" for suffix in _TEXT))


class TableWriter:
    """Collects tables in a hidden folder beside `path`, and joins them into `path` on a clean exit.

    `job` identifies the run and the input. With `resume`, the rows that the same job left are kept.
    `select` keeps some rows of a table, such as the best ten. It is applied as the tables are joined.
    """

    def __init__(
        self,
        path: Path | str,
        job: str = "",
        resume: bool = False,
        escape_formulas: bool = True,
        select: Callable[[pl.DataFrame], pl.DataFrame] | None = None,
    ) -> None:
        self.path = Path(path)
        self.format = next((each for each in _FORMATS if self.path.name.lower().endswith(each)), "")
        if self.path.is_dir():
            raise GritformerError(f"{path} is a folder. Name a file, such as predictions.csv.")
        if not self.format:
            raise GritformerError(f"{path}: {unknown_name('output format', self.path.suffix, _FORMATS)}")
        self.rows_done = 0
        self._job = json.dumps({"version": 1, "job": job})
        self._resume, self._escape, self._select = resume, escape_formulas, select
        self._folder = self.path.with_name(f".{self.path.name}.partial")
        self._lock = filelock.FileLock(self._folder / "lock", blocking=False)

    def __enter__(self) -> Self:
        with writing(self.path), ExitStack() as undo:
            self._folder.mkdir(parents=True, exist_ok=True)
            try:
                undo.enter_context(self._lock)
            except filelock.Timeout:
                raise GritformerError(
                    f"Another process is writing {self.path}. Choose another --out."
                ) from None
            job = self._folder / "job.json"
            if self._resume and (parts := self._parts()):
                if not job.is_file() or job.read_text() != self._job:
                    raise GritformerError(
                        f"The unfinished {self.path} came from another run or input. "
                        "Leave out --resume to start anew."
                    )
                self.rows_done = int(parts[-1].stem)
            else:
                for part in self._parts():
                    part.unlink()
                with atomic(job) as scratch:
                    scratch.write_text(self._job)
            undo.pop_all()
        return self

    def write(self, table: pl.DataFrame, rows: int) -> None:
        """Keep the results for the next `rows` rows of the input."""
        if self._select:
            table = self._select(table)
        elif self.format == ".xlsx":
            formats.check_fits_excel(self.rows_done + table.height, table.width, self.path)
        with atomic(self._folder / f"{self.rows_done + rows:012}.arrow") as scratch:
            scratch.write_bytes(table.write_ipc(None, compression="lz4").getvalue())
        self.rows_done += rows

    def __exit__(self, error_type: type | None, *_: object) -> None:
        try:
            if error_type is None:
                with atomic(self.path) as scratch:
                    self._join(scratch)
        finally:
            self._lock.release()
        if error_type is None or not self._parts():
            shutil.rmtree(self._folder, ignore_errors=True)

    def _parts(self) -> list[Path]:
        return sorted(self._folder.glob("[0-9]*.arrow"))

    def _tables(self) -> Iterator[pl.DataFrame]:
        kept = empty = self._columns()
        for part in self._parts():
            table = pl.read_ipc(part.read_bytes())
            if self._select:
                kept = self._select(pl.concat([kept, table], how="diagonal_relaxed"))
            else:
                yield pl.concat([empty, table], how="diagonal_relaxed")
        if self._select:
            yield kept

    def _columns(self) -> pl.DataFrame:
        """An empty table of all parts' columns. A JSON field may first appear in a late row."""
        empty = pl.DataFrame()
        for part in self._parts():
            columns = pl.DataFrame(schema=pl.read_ipc_schema(part))
            order = [name for name in empty.columns if name not in columns] + columns.columns
            grown = pl.concat([empty, columns], how="diagonal_relaxed")
            empty = pl.DataFrame([grown[name] for name in order]) if grown.width > empty.width else grown
        return empty

    def _join(self, path: Path) -> None:
        if self.format == ".xlsx":
            formats.write_excel(self._tables(), path, self._folder, self.path)
        elif self.format == ".parquet":
            self._write_parquet(path)
        else:
            opener: Callable[..., object] = gzip.open if self.format.endswith(".gz") else open
            with cast(IO[bytes], opener(path, "wb")) as file:
                if self.format.startswith(".jsonl"):
                    formats.write_json_lines(self._tables(), file)
                else:
                    separator = "\t" if self.format.startswith(".tsv") else ","
                    formats.write_delimited(self._tables(), file, separator, self._escape, self.path)

    def _write_parquet(self, path: Path) -> None:
        if self._select:
            parts = [table.lazy() for table in self._tables()]
        else:
            parts = [pl.scan_ipc(part, glob=False) for part in self._parts()]
        try:
            pl.concat([self._columns().lazy(), *parts], how="diagonal_relaxed").sink_parquet(path)
        except pl.exceptions.ComputeError as error:  # how Polars reports a full disk
            raise OSError(str(error)) from error


def write_table(path: Path, table: pl.DataFrame) -> None:
    with TableWriter(path) as writer:
        writer.write(table, table.height)
