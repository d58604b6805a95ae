"""The folder that a run, a search or a comparison writes, and who may write to it."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from filelock import FileLock, Timeout

from gritformer.errors import GritformerError
from gritformer.files import atomic, writing

_LOCK = ".lock"
_SCRATCH = ".*.tmp"  # what a kill leaves of an atomic write


@dataclass(frozen=True)
class JobFolder:
    path: Path
    is_writer: bool = True  # of several processes, only the first writes
    holds: ClassVar[str]  # the kind of job, which also names the JSON file that describes it

    @property
    def manifest_path(self) -> Path:
        return self.path / f"{self.holds}.json"

    @property
    def is_started(self) -> bool:
        return self.manifest_path.is_file()

    @property
    def is_finished(self) -> bool:
        """A job that can always be extended never is."""
        return False

    @contextmanager
    def claimed(self, resume: bool) -> Iterator[None]:
        """Be the only writer. A folder made here goes again if nothing was written to it."""
        if not self.is_writer:
            if not (self.path / _LOCK).exists():
                raise GritformerError(f"This process cannot see {self.path}. Choose an --out that all share.")
            yield
            return
        if self.path.exists() and not self.path.is_dir():
            raise GritformerError(f"{self.path} is a file. Give --out a folder that does not exist yet.")
        if not self.is_started and self._contents():
            raise GritformerError(f"{self.path} exists and holds other files. Choose another --out.")
        is_new = not self.path.exists()
        lock = FileLock(self.path / _LOCK)
        with writing(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire(timeout=0)
            except Timeout:
                raise GritformerError(
                    f"Another process is writing to {self.path}. Wait for it to end, or choose another --out."
                ) from None
        try:
            if self.is_started and not resume:
                remedy = "delete it" if self.is_finished else "add --resume to go on with it"
                raise GritformerError(
                    f"{self.path} already holds a {self.holds}. Choose another --out, or {remedy}."
                )
            for scratch in self.path.rglob(_SCRATCH):
                scratch.unlink()
            yield
        finally:
            lock.release()
            if is_new and not self._contents():
                shutil.rmtree(self.path, ignore_errors=True)

    def read_json(self, name: str) -> dict[str, Any]:
        try:
            content = json.loads((self.path / name).read_bytes())
        except OSError as error:
            raise GritformerError(f"Cannot read {self.path / name}: {error.strerror}.") from None
        except ValueError:
            content = None
        if not isinstance(content, dict):
            raise GritformerError(f"{self.path / name} is cut short or damaged. Restore it from a copy.")
        return content

    def write_json(self, name: str, content: Any, indent: int | None = 2) -> None:
        self.write_text(name, json.dumps(content, indent=indent, ensure_ascii=False) + "\n")

    def write_text(self, name: str, text: str) -> None:
        if self.is_writer:
            with atomic(self.path / name) as scratch:
                scratch.write_text(text, encoding="utf-8")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Wait for a turn to write, in a folder that several jobs share."""
        with writing(self.path), FileLock(self.path / _LOCK):
            yield

    def _contents(self) -> list[Path]:
        return [path for path in self.path.glob("*") if path.name != _LOCK and not path.match(_SCRATCH)]
