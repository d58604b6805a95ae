"""Reading new rows for a trained run, a chunk at a time."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from gritformer.data.benchmarks.names import benchmark_named
from gritformer.data.block import Block, Molecules
from gritformer.data.dataset import Chunk, Skipped
from gritformer.data.features.descriptors import notice_other_rdkit, with_descriptors
from gritformer.data.features.encoding import feature_problems
from gritformer.data.ingestion import check_compatible, given_targets, ingest, with_targets
from gritformer.data.labels import Labels
from gritformer.data.molecules.job import Job
from gritformer.data.readers import Source, read
from gritformer.data.rows import Rows
from gritformer.data.schema import Schema
from gritformer.data.settings import ReadSettings
from gritformer.data.summary import notice_skipped, notice_unseen, regenerated
from gritformer.data.targets.tasks import read_labels, target_cells
from gritformer.errors import GritformerError, listed, notice


def stream(
    source: Source,
    schema: Schema,
    settings: ReadSettings | None = None,
    *,
    start: int = 0,
    targets: bool = False,
    y: Any = None,
    share: tuple[int, int] = (0, 1),
) -> Iterator[Chunk]:
    """The rows of `source` from `start` on, with their labels if `targets` is set or `y` gives them.

    With the `share` (i, n), only every n-th chunk is featurised, from the i-th on.
    """
    settings = settings or ReadSettings()
    if (benchmark := benchmark_named(source)) and not benchmark.part:
        source = replace(benchmark, part="test")
        notice(f"Reading the test part. The others are {benchmark}:train and {benchmark}:val.")
    job = Job(schema.featuriser or "default", schema.largest_fragment, bool(schema.descriptors.computed))
    unread = read(source, settings, schema.key_columns)
    columns = list(dict.fromkeys(target.column for target in schema.targets))
    if y is not None:
        y = given_targets(y)
        unread = with_targets(unread, y)
        columns = columns if y.keys() >= set(columns) else list(y)  # by name if possible, else by position
    starts: deque[int] = deque()
    said_skipped = said_unseen = False
    own = _own_blocks(unread, start, share, starts)
    for count, block in enumerate(ingest(own, job, schema.undirected, settings.workers)):
        if not count:
            check_compatible(block, schema)
            notice_other_rdkit(schema.descriptors)
            if imitated := regenerated(block):
                notice(f"{block.origin} holds regenerated graphs, not the published benchmark {imitated}.")
        block = block.with_problems(feature_problems(block.graphs, schema.nodes, schema.edges))
        block = with_descriptors(block, schema.descriptors, settings.decimal)
        skipped = [Skipped(*problem) for problem in block.problems.items()]
        if skipped and settings.strict:
            raise GritformerError(f"{block.place(skipped[0].row)}: {skipped[0].reason}.")
        # Each kind of notice is given once, however long the input.
        if skipped and not said_skipped:
            notice_skipped(block)
            said_skipped = True
        said_unseen = said_unseen or notice_unseen(block, schema)

        rows = Rows(block, schema.level, settings.decimal)
        labels = _labels(rows, columns, schema) if targets or y is not None else None
        yield Chunk(schema, block, labels, skipped, starts.popleft(), rows.table())


def _own_blocks(
    blocks: Iterable[Block | Molecules], start: int, share: tuple[int, int], starts: deque[int]
) -> Iterator[Block | Molecules]:
    """Each one's first row is appended to `starts`."""
    for count, block in enumerate(_from_row(blocks, start)):
        if count % share[1] == share[0]:
            starts.append(start)
            yield block
        start += len(block)


def _from_row(blocks: Iterable[Block | Molecules], start: int) -> Iterator[Block | Molecules]:
    for block in blocks:
        if start < len(block):
            yield block.from_row(start) if start else block
        start = max(start - len(block), 0)


def _labels(rows: Rows, columns: list[str], schema: Schema) -> Labels:
    found = target_cells(rows, columns, rows.readable, schema.missing)
    if len(found) < len(schema.targets) and not any(each.filled.any() for each in found):
        found = found[:1] * len(schema.targets)  # blank cells do not show how long their lists would be
    if len(found) != len(schema.targets):
        raise GritformerError(
            f"{rows.block.origin} has {len(found)} targets in {listed(columns)}, "
            f"and the run {len(schema.targets)}."
        )
    return read_labels(found, schema.targets, schema.censored)
