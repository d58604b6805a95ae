"""The cache of featurised data: a folder per input, whose arrays are memory-mapped."""

import hashlib
import json
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import platformdirs
import polars as pl
import rdkit

from gritformer.data.block import Block, join
from gritformer.data.packed import Graphs, Matrix, concatenate
from gritformer.errors import notice
from gritformer.files import writing

VERSION = 1
_KEPT_SECONDS = 30 * 24 * 3600


def cache_folder() -> Path:
    return Path(os.environ.get("GRITFORMER_CACHE") or platformdirs.user_cache_dir("gritformer"))


def stored(key: Callable[[], object], blocks: Callable[[], Iterable[Block]]) -> Block:
    """All the blocks as one, from the cache if it has them. `key` gives everything that they depend on."""
    root = cache_folder() / "graphs"
    wanted = key()
    folder = root / hashlib.sha256(repr((wanted, _code())).encode()).hexdigest()[:32]
    if os.access(folder, os.R_OK):
        try:
            return _load(folder)
        except (OSError, ValueError, KeyError, EOFError, pl.exceptions.PolarsError):  # damaged
            shutil.rmtree(folder, ignore_errors=True)

    try:
        root.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(dir=root, prefix="partial-"))
    except OSError as error:
        notice(
            f"The data stays in memory, as {root} is not writable ({error.strerror}). Set GRITFORMER_CACHE."
        )
        return join(list(blocks()))
    try:
        _prune(root)
        with writing(root):
            _save(blocks(), scratch)
        if key() != wanted:  # the input changed while it was read, so it must not be found under either key
            return _load(scratch)
        with suppress(OSError):  # another process stored the same data first
            scratch.rename(folder)
        return _load(folder)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


@cache
def _code() -> str:
    """Changes with anything that could read or featurise the same file differently."""
    digest = hashlib.sha256(f"{VERSION} {rdkit.__version__} {pl.__version__}".encode())
    for path in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def _save(blocks: Iterable[Block], folder: Path) -> None:
    # The arrays' final sizes and types are known only at the end, so they wait in a spool file.
    waiting = []
    with tempfile.TemporaryFile(dir=folder) as spool:
        for block in blocks:
            places = {}
            for name, array in block.graphs.arrays().items():
                places[name] = (array.shape, array.dtype, spool.tell())
                spool.write(array.tobytes() + bytes(-array.nbytes % 8))
            counts_only = block.graphs.with_arrays(
                **dict.fromkeys(places, np.empty(0)) | {"node_counts": block.graphs.node_counts}
            )
            waiting.append((replace(block, graphs=counts_only, structures=None), places))
        spool.flush()
        spooled = np.memmap(spool, mode="r")
        parts = [
            block.graphs.with_arrays(
                **{name: np.ndarray(shape, dtype, spooled, at) for name, (shape, dtype, at) in places.items()}
            )
            for block, places in waiting
        ]
        graphs = concatenate(
            parts, lambda name, shape, dtype: _allocate(folder / f"{name}.npy", shape, dtype)
        )

    whole = join([block for block, _ in waiting], graphs)
    whole.table.write_parquet(folder / "table.parquet")
    if whole.node_table is not None:
        whole.node_table.write_parquet(folder / "node_table.parquet")
    index = {
        "version": VERSION,
        "files": {path.name: path.stat().st_size for path in folder.iterdir()},
        "key_columns": whole.key_columns,
        "of_molecules": whole.of_molecules,
    }
    for name, matrix in (("nodes", graphs.nodes), ("edges", graphs.edges)):
        index[name] = {"kinds": matrix.kinds, "words": list(matrix.words.items())}
    for path in folder.iterdir():
        with path.open("rb+") as file:
            os.fsync(file.fileno())
    (folder / "index.json").write_text(json.dumps(index), encoding="utf-8")


def _allocate(path: Path, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    array = np.lib.format.open_memmap(path, "w+", dtype, shape)
    if hasattr(os, "posix_fallocate"):  # a full disk must be an error now, not a bus error on writing
        with path.open("rb+") as file:
            os.posix_fallocate(file.fileno(), 0, path.stat().st_size)
    return array


def _load(folder: Path) -> Block:
    index = json.loads((folder / "index.json").read_text(encoding="utf-8"))
    files = {folder / name: size for name, size in index["files"].items()}
    if any(path.stat().st_size != size for path, size in files.items()):
        raise ValueError("the store is damaged")
    arrays = {path.stem: np.asarray(np.load(path, mmap_mode="r")) for path in files if path.suffix == ".npy"}
    tables = {path.stem: pl.read_parquet(path, glob=False) for path in files if path.suffix == ".parquet"}
    nodes, edges = (
        Matrix(arrays.pop(name), index[name]["kinds"], dict(index[name]["words"]))
        for name in ("nodes", "edges")
    )
    with suppress(OSError):
        os.utime(folder)
    graphs = Graphs(nodes=nodes, edges=edges, **arrays)
    return Block(
        tables["table"], graphs, tables.get("node_table"), index["key_columns"], index["of_molecules"]
    )


def _prune(root: Path) -> None:
    for folder in root.iterdir():
        with suppress(OSError):
            if time.time() - folder.stat().st_mtime > _KEPT_SECONDS:
                shutil.rmtree(folder)
