"""From a file of any length to a table of predictions or of vectors, in flat memory."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple, cast

import polars as pl
from loky import cpu_count

from gritformer.data import Chunk, ReadSettings, Schema, TableWriter, content_hash, stream
from gritformer.data.settings import Level
from gritformer.errors import GritformerError
from gritformer.nn import GRIT
from gritformer.ops import Backend
from gritformer.training.devices import choose_device
from gritformer.training.display import Display
from gritformer.training.folder import RunFolder
from gritformer.training.interrupts import Interrupted, Interrupts
from gritformer.training.ranks import Ranks, join, processes_here
from gritformer.workflows.embedding import at_level, embedding_table
from gritformer.workflows.predictor import Predictor
from gritformer.workflows.ranking import Ranking


class Written(NamedTuple):
    rows: int
    skipped: int  # among those that this process read
    unit: str  # what one row of the input is called
    ranking: Ranking | None


@dataclass(frozen=True)
class TableJob:
    """`out` appears once it is whole. Until then finished chunks are kept beside it, for `resume`."""

    run: Path
    data: str | Path
    out: Path
    reading: ReadSettings
    model: str | None = None
    backend: Backend = "auto"
    device: str = "auto"
    resume: bool = False
    escape_formulas: bool = True

    def predict(
        self,
        interval: float | None = None,
        top: int | None = None,
        by: str | None = None,
        lowest: bool = False,
    ) -> Written:
        with self._ranks.notices_once():
            predictor = self._predictor()
            predictor.check(interval)
            ranking = Ranking.asked(predictor, interval, top, by, lowest)
        asked = f"predict {interval} {ranking and ranking.count} {ranking}"
        return self._write(predictor.schema, partial(predictor.table, interval=interval), asked, ranking)

    def embed(self, level: Level) -> Written:
        predictor = self._predictor()
        table_of = partial(embedding_table, predictor.members[0])
        return self._write(at_level(predictor.schema, level), table_of, f"embed {level}")

    @property
    def _ranks(self) -> Ranks:
        return join(choose_device(self.device))

    def _predictor(self) -> Predictor:
        out, data = self.out.resolve(), Path(self.data).expanduser().resolve()
        is_input = out == data or (data in out.parents and out.exists())
        if is_input or (out.name == "history.csv" and self.run.resolve() in out.parents):
            raise GritformerError(f"The new table would replace {self.out}. Choose another --out.")
        predictor = Predictor.read(RunFolder(self.run), self.backend, self.device, self.model)
        if isinstance(module := predictor.members[0], GRIT) and (choice := module.backend_choice()).reason:
            Display(quiet=not self._ranks.is_first).say(f"Backend: {choice.name}, because {choice.reason}.")
        return predictor

    def _write(
        self,
        schema: Schema,
        table_of: Callable[[Chunk], pl.DataFrame],
        asked: str,
        ranking: Ranking | None = None,
    ) -> Written:
        ranks, reading, skipped = self._ranks, self.reading, 0
        display = Display(quiet=not ranks.is_first)
        if ranks.count > 1 and reading.workers is None:
            reading = reading.model_copy(update={"workers": max(cpu_count() // processes_here(), 1)})
        unit = "graph" if schema.level == "node" else "row"  # there, the output's rows are nodes
        with ExitStack() as held, Interrupts() as interrupts, display.bar(total=None) as bar:
            with ranks.first_then_the_rest():
                if ranks.is_first:
                    writer = TableWriter(
                        self.out, self._hash(asked), self.resume, self.escape_formulas, ranking
                    )
                    held.enter_context(writer)
            if rows := ranks.largest(writer.rows_done if ranks.is_first else 0):
                display.say(f"Going on after {unit} {rows:,}.")
            chunks = stream(self.data, schema, reading, start=rows, share=(ranks.rank, ranks.count))
            pieces = (_Piece(table_of(chunk), len(chunk), len(chunk.skipped)) for chunk in chunks)
            for piece in _in_order(pieces, ranks, interrupts):
                writer.write(piece.table, piece.rows)
                rows, skipped = rows + piece.rows, skipped + piece.skipped
                bar.update(rows, f"{rows:,} {unit}s done")
            if received := ranks.largest(interrupts.received or 0):
                raise Interrupted(
                    f"Stopped after {rows:,} {unit}s, and saved them. Add --resume to go on.", received
                )
        return Written(rows, skipped, unit, ranking)

    def _hash(self, asked: str) -> str:
        """Of all that decides the table. A setting that a later version adds does not change it."""
        folder, reading = RunFolder(self.run), self.reading
        job = hashlib.sha256(asked.encode() + content_hash(self.data, reading).encode())
        for path in (folder.manifest_path, folder.calibration_path, *sorted(self.run.rglob("weights.*"))):
            job.update(path.read_bytes() if path.is_file() else b"")
        job.update(reading.model_dump_json(include=reading.affecting_rows(), exclude_defaults=True).encode())
        return job.hexdigest()


class _Piece(NamedTuple):
    table: pl.DataFrame
    rows: int  # of the input
    skipped: int


def _in_order(own: Iterator[_Piece], ranks: Ranks, interrupts: Interrupts) -> Iterator[_Piece]:
    """The processes take turns, and the first gets all their pieces: up to the end, a signal or a mistake."""
    while True:
        turn: _Piece | GritformerError | None
        try:
            turn = next(own, None)
        except GritformerError as error:
            # A job scheduler's signal also ends the featurising processes.
            turn = None if interrupts.received else error
        turns = ranks.gathered_by_first(turn)
        yield from (cast(_Piece, each) for each in takewhile(lambda each: isinstance(each, _Piece), turns))
        if mistakes := [
            each for each in ranks.gathered(turn if isinstance(turn, Exception) else None) if each
        ]:
            raise mistakes[0]
        if ranks.largest(int(turn is None or bool(interrupts.received))):
            return
