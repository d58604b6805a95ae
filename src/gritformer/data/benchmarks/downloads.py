"""Where each benchmark's raw files are published, and where they lie on this machine.

PyG's own downloads are not used: they skip the certificate check, and empty the raw folder first.
"""

import shutil
import tempfile
import urllib.request
import zipfile
import zlib
from http.client import HTTPException
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from filelock import FileLock

from gritformer.data.readers.text import check_exists
from gritformer.data.settings import PARTS
from gritformer.data.store import cache_folder
from gritformer.errors import GritformerError, listed, notice
from gritformer.files import atomic, writing

_SILENT_SECONDS = 60


class Published(NamedTuple):
    urls: dict[str, str]
    """For each file, its own address or that of the zip archive that holds it."""
    folders: list[str]
    """Where PyG, OGB or unzipping leave the files. The first is also their place in the cache."""


def published(name: str) -> Published:
    from torch_geometric.datasets import ZINC, GNNBenchmarkDataset, LRGBDataset, PCQM4Mv2

    if name in ("zinc", "zinc-full"):
        urls = {f"{part}.pickle": ZINC.url for part in PARTS}
        if name == "zinc":
            urls |= {f"{part}.index": ZINC.split_url.format(part) for part in PARTS}
        return Published(urls, ["ZINC/raw", "molecules"])
    if name in LRGBDataset.names:
        urls = {f"{part}.pt": LRGBDataset.urls[name] for part in PARTS}
        return Published(urls, [f"{name}/raw", LRGBDataset.dwnld_file_name[name]])
    if name == "pcqm4mv2":
        urls = dict.fromkeys(["data.csv.gz", "split_dict.pt"], PCQM4Mv2.url)
        return Published(urls, ["pcqm4m-v2", "pcqm4m-v2/raw", "raw/pcqm4m-v2", "raw/pcqm4m-v2/raw"])
    key = name.upper()
    return Published({f"{key}_v2.pt": GNNBenchmarkDataset.urls[key]}, [f"{key}/raw"])


def raw_files(name: str, given: str | None) -> list[Path]:
    """The files in the folder `given`, which is only read. Without one, the cache's, fetched if need be."""
    urls, folders = published(name)
    if given is None:
        folder = cache_folder() / "benchmarks" / folders[0]
        if _lacking(urls, folder):
            _download(name, urls, folder)
        return [folder / file for file in urls]

    root = Path(given).expanduser()
    check_exists(root)
    places = [root / folder for folder in (*folders, "raw", "")]
    found = {file: [place / file for place in places if (place / file).is_file()] for file in urls}
    if lacking := [file for file, paths in found.items() if not paths]:
        addresses = ", ".join(dict.fromkeys(urls[file] for file in lacking))
        raise GritformerError(
            f"{root} lacks {listed(lacking)} of the benchmark {name}. Get {addresses}, "
            "unzip it in that folder, or leave out --benchmark-dir to download it."
        )
    return [paths[0] for paths in found.values()]


def _lacking(urls: dict[str, str], folder: Path) -> dict[str, str]:
    return {file: url for file, url in urls.items() if not (folder / file).is_file()}


def _download(name: str, urls: dict[str, str], folder: Path) -> None:
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".lock"):  # jobs that start together fetch once
            lacking = _lacking(urls, folder)
            for url in dict.fromkeys(lacking.values()):
                notice(f"Downloading {url} to {folder}.")
                try:
                    _fetch(url, [folder / file for file in lacking if lacking[file] == url])
                except _FetchError as error:
                    raise GritformerError(_advice(name, urls, f"{url} ({error})")) from None


class _FetchError(Exception):
    """The fault of the network or the server, and not of the disk."""


def _fetch(url: str, paths: list[Path]) -> None:
    with tempfile.TemporaryFile(dir=paths[0].parent) as received:
        _receive(url, received)
        if url.endswith(paths[0].name):
            return _save(received, paths[0])
        try:
            with zipfile.ZipFile(received) as archive:
                members = {PurePosixPath(member).name: member for member in archive.namelist()}
                for path in paths:
                    if path.name not in members:
                        raise _FetchError(f"the archive has no {path.name}")
                    with archive.open(members[path.name]) as content:
                        _save(content, path)
        except (zipfile.BadZipFile, zlib.error):
            raise _FetchError("what arrived is not a whole zip archive") from None


def _receive(url: str, file: IO[bytes]) -> None:
    try:
        with urllib.request.urlopen(url, timeout=_SILENT_SECONDS) as response:
            while piece := response.read(2**20):
                with writing(cache_folder()):
                    file.write(piece)
            if response.length:
                raise _FetchError("the connection broke off")
    except (OSError, HTTPException) as error:
        raise _FetchError(getattr(error, "reason", error)) from None
    file.seek(0)


def _save(content: IO[bytes], path: Path) -> None:
    with atomic(path) as scratch, scratch.open("wb") as file:
        shutil.copyfileobj(content, file)


def _advice(name: str, urls: dict[str, str], failure: str) -> str:
    from gritformer.data.generators import REGENERABLE

    advice = (
        f"Cannot download the benchmark {name} from {failure}. If this machine is offline, get "
        f"{', '.join(dict.fromkeys(urls.values()))} on another, unzip it, and name the folder with "
        "--benchmark-dir."
    )
    return advice + f" Or make similar graphs with `gritformer generate {name}`." * (name in REGENERABLE)
