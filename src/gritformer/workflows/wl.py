"""The Weisfeiler-Leman tests on the graphs or molecules in a file."""

from collections.abc import Sequence
from pathlib import Path

from gritformer.data.ingestion import ingest
from gritformer.data.molecules.job import Job
from gritformer.data.readers import read
from gritformer.data.settings import ReadSettings
from gritformer.errors import GritformerError
from gritformer.graphs.wl import Test, count_edges, digest
from gritformer.training.display import Display
from gritformer.validation import whole


def digests(
    path: str | Path, tests: Sequence[Test], steps: int, reading: ReadSettings, undirected: bool
) -> dict[Test, list[bytes]]:
    """Each row's digest under each test. An unreadable row is an error, or the verdict would mislead."""
    steps = whole("--steps", steps)  # here, or the message would blame the first row
    found: dict[Test, list[bytes]] = {test: [] for test in tests}
    with Display().bar(total=None) as bar:
        for block in ingest(read(path, reading), Job("default"), undirected, reading.workers):
            graphs, problems = block.graphs, block.problems
            for row, nodes in enumerate(graphs.node_counts):
                edges = graphs.edge_index[graphs.edge_ptr[row] : graphs.edge_ptr[row + 1]]
                try:
                    if row in problems:
                        raise GritformerError(f"{problems[row]}. Mend or remove that row.")
                    for test in found:
                        found[test].append(digest(count_edges(edges.T, int(nodes)), test, steps))
                except GritformerError as error:
                    raise GritformerError(f"{block.place(row)}: {error}") from None
                bar.update(done := len(found[tests[0]]), f"{done:,} graphs")
    return found
