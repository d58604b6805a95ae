"""Choosing a reader by extension and content. Each yields blocks of graphs, or of molecules."""

import os
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from itertools import islice
from pathlib import Path
from typing import Any, TypeGuard

from gritformer.data.benchmarks.names import NAMES, Benchmark, benchmark_named
from gritformer.data.block import Block, Molecules
from gritformer.data.molecules.parsing import is_smiles
from gritformer.data.readers import (
    chemical,
    json_lines,
    networks,
    objects,
    records,
    relational,
    tables,
    text,
    tu,
)
from gritformer.data.readers.columns import Finder
from gritformer.data.settings import ReadSettings
from gritformer.errors import GritformerError

Source = (
    Any  # a path, a benchmark's name, a data frame, or SMILES, RDKit molecules, NetworkX graphs or PyG data
)

_BY_SUFFIX = {
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "json"),
    **dict.fromkeys([".sdf", ".sd", ".mol"], "sdf"),
    **dict.fromkeys([".smi", ".smiles", ".ism", ".cxsmiles"], "smi"),
    **dict.fromkeys([".g6", ".graph6"], "graph6"),
    ".graphml": "graphml",
}
_PICKLES = (".pkl", ".pickle", ".pt", ".pth", ".joblib", ".gpickle")


def is_path(source: Source) -> TypeGuard[str | os.PathLike[str]]:
    return isinstance(source, str | os.PathLike)


def read(
    source: Source, settings: ReadSettings, usual_columns: Mapping[str, str] | None = None
) -> Iterator[Block | Molecules]:
    """`usual_columns` are the key columns, by role, to look for before any other."""
    finder = Finder(settings, usual_columns or {})
    if benchmark := benchmark_named(source):
        blocks = _read_benchmark(benchmark, settings)
    else:
        blocks = _read_path(_existing(source), finder) if is_path(source) else objects.read(source, finder)
    empty = True
    for block in blocks:
        empty = False
        yield block
    if empty and is_path(source):
        raise GritformerError(f"{source} has no rows of data.")


def content_hash(source: str | os.PathLike[str] | Benchmark, settings: ReadSettings | None = None) -> str:
    """A hash of a file, of the files in a folder or of a benchmark's, wherever they lie."""
    if benchmark := benchmark_named(source):
        return f"{benchmark} {text.files_hash(_raw_files(benchmark, settings or ReadSettings()))}"
    assert is_path(source)
    path = _existing(source)
    return text.files_hash(_files(path) if path.is_dir() else [path], by_name=path.is_dir())


def table_and_split(source: Source) -> tuple[Path, Path] | None:
    """The two files of a folder that holds one file of data and its split file, and nothing else."""
    if not is_path(source) or not (folder := Path(source).expanduser()).is_dir():
        return None
    files = _files(folder)
    splits = [path for path in files if text.suffix(path) == ".json" and "split" in path.name.lower()]
    others = [path for path in files if path not in splits]
    if len(splits) == len(others) == 1 and text.stem(others[0]).lower() != "edges":
        return others[0], splits[0]
    return None


def _raw_files(benchmark: Benchmark, settings: ReadSettings) -> list[Path]:
    from gritformer.data.benchmarks.downloads import raw_files

    return raw_files(benchmark.name, settings.benchmark_dir)


def _read_benchmark(benchmark: Benchmark, settings: ReadSettings) -> Iterator[Block | Molecules]:
    from gritformer.data.benchmarks import pcqm, pyg  # only these readers need torch

    reader = pcqm.read if benchmark.name == "pcqm4mv2" else pyg.read
    return reader(benchmark, _raw_files(benchmark, settings))


def _existing(source: str | os.PathLike[str]) -> Path:
    path = Path(source).expanduser()
    if isinstance(source, str) and not os.access(path, os.F_OK):
        if is_smiles(source):
            raise GritformerError(f"There is no file {source!r}. Put a SMILES in a file, or in a list.")
        for name in [] if "." in source else get_close_matches(source.lower(), NAMES, 1, 0.75):
            raise GritformerError(f"There is no file or benchmark {source!r}. Did you mean {name!r}?")
    text.check_exists(path)
    return path


def _files(folder: Path) -> list[Path]:
    with text.reading(folder):
        folder = folder / "raw" if any((folder / "raw").glob("*_A.txt*")) else folder  # as PyG keeps TU sets
        return sorted(path for path in folder.iterdir() if path.is_file() and path.name[0] not in ".~")


def _read_path(path: Path, finder: Finder) -> Iterator[Block | Molecules]:
    if pair := table_and_split(path):
        path = pair[0]
    if path.is_dir():
        return _read_folder(path, finder)
    kind = _kind(path, finder.settings.text_encoding)
    if finder.settings.sheet is not None and kind != "workbook":
        raise GritformerError(f"--sheet needs a workbook, and {path} is not one.")
    if (
        kind == "workbook"
        and finder.settings.sheet is None
        and (sheets := relational.in_workbook(path, finder))
    ):
        return relational.read(sheets, str(path), finder)
    if kind == "json":
        return json_lines.read(path, finder)
    if kind == "sdf":
        return chemical.read_sdf(path, finder.settings.text_encoding)
    if kind == "smi":
        return chemical.read_smi(path, finder)
    if kind == "graph6":
        return networks.read_graph6(path)
    if kind == "graphml":
        return networks.read_graphml([path], None, str(path), finder)
    return records.from_tables(tables.read_table(path, finder, "smiles"), finder)


def _read_folder(folder: Path, finder: Finder) -> Iterator[Block]:
    files = _files(folder)
    if any(text.stem(path).endswith("_graph_indicator") for path in files):
        return tu.read(files, str(folder))
    found = relational.in_folder(files, finder)
    if graphml := [path for path in files if text.suffix(path) == ".graphml"]:
        return networks.read_graphml(graphml, found.get("graphs"), str(folder), finder)
    if "edges" in found:
        return relational.read(found, str(folder), finder)
    raise GritformerError(
        f"{folder} is a folder without graphs. It needs edges.csv (with nodes.csv and graphs.csv), "
        "GraphML files, or the files of a TU data set. To read one file in it, name that file."
    )


def _kind(path: Path, encoding: str | None) -> str:
    if text.suffix(path) in _PICKLES:
        raise GritformerError(
            f"{path} is a pickle, which could run code and is never opened. If you trust it, "
            "load it in Python and pass the graphs, or save them as JSON Lines."
        )
    if kind := tables.binary_kind(path) or _BY_SUFFIX.get(text.suffix(path)):
        return kind
    head = "".join(islice(text.lines(path, encoding), 8))
    if head.lstrip().startswith(("{", '[{"')):
        return "json"
    if "<graphml" in head:
        return "graphml"
    if head.startswith(">>graph6<<"):
        return "graph6"
    return (
        "sdf"
        if any(line.rstrip().endswith((" V2000", " V3000")) for line in head.split("\n"))
        else "delimited"
    )
