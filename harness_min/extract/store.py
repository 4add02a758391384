"""The output folder. A problem's folder appears whole or not at all, and is never overwritten.

OUT/kept/NAME, OUT/rejected/NAME   settled
OUT/pending/NAME                   compiled, and not yet judged
OUT/failed/NAME                    to be tried again
OUT/earlier/NAME.N                 what an older problem, option or version gave
"""

import contextlib
import itertools
import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import filelock

from harness_min import atomic
from harness_min.extract.record import SCHEMA, Record
from harness_min.judge.verdict import Refusal

MANIFEST = "manifest.json"
_FOLDERS = ("kept", "rejected", "failed", "pending")
_FORMAT = "harness-min extract"


def read(folder: str | os.PathLike[str]) -> Record:
    """Read one extracted problem, such as extracted/kept/softmax."""
    file = Path(folder, MANIFEST)
    try:
        return Record.from_dict(json.loads(file.read_text(encoding="utf-8-sig")), Path(folder))
    except OSError as error:
        raise Refusal("usage", f"Cannot read {file}: {error.strerror}.") from None
    except (ValueError, KeyError, TypeError) as error:
        raise Refusal(
            "usage", f"{file} is no manifest of one problem ({error}). Move its folder away."
        ) from None


class Store:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._scratch = root / ".unfinished"

    @contextlib.contextmanager
    def open(self) -> Iterator[None]:
        self.root.mkdir(parents=True, exist_ok=True)
        self._require_ours()
        lock = filelock.FileLock(self.root / ".lock", blocking=False)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise Refusal("usage", f"Another run is writing to {self.root}.") from None
        try:
            shutil.rmtree(self._scratch, ignore_errors=True)
            self.index()
            for record in self.records():  # a run may have been killed between saving and moving
                self._move(record)
            yield
        finally:
            shutil.rmtree(self._scratch, ignore_errors=True)
            lock.release()

    def records(self) -> list[Record]:
        files = [file for status in _FOLDERS for file in self.root.glob(f"{status}/*/{MANIFEST}")]
        return sorted((read(file.parent) for file in files), key=lambda record: record.name)

    def find(self, name: str) -> Record | None:
        folders = [self.root / status / name for status in _FOLDERS]
        return next((read(folder) for folder in folders if (folder / MANIFEST).exists()), None)

    def blank(self, name: str) -> Path:
        shutil.rmtree(self._scratch / name, ignore_errors=True)
        (self._scratch / name).mkdir(parents=True)
        return (self._scratch / name).resolve()

    def save(self, record: Record) -> None:
        """Write the manifest, then move the folder to where its status belongs."""
        _write(record.folder / MANIFEST, record.to_dict())
        self._move(record)

    def index(self) -> list[Record]:
        records = self.records()
        rows = [
            record.row() | {"folder": f"{record.status}/{record.folder.name}"} for record in records
        ]
        _write(self.root / MANIFEST, {"schema": SCHEMA, "format": _FORMAT, "problems": rows})
        return records

    def _move(self, record: Record) -> None:
        name = record.folder.name
        target = self.root / record.status / name
        if target.resolve() == record.folder.resolve():
            return
        for old in (self.root / status / name for status in _FOLDERS):
            if old.exists() and old.resolve() != record.folder.resolve():
                places = (self.root / "earlier" / f"{name}.{n}" for n in itertools.count(1))
                _rename(old, next(place for place in places if not place.exists()))
        _rename(record.folder, target)
        record.folder = target

    def _require_ours(self) -> None:
        if all(entry.name.startswith(".") for entry in self.root.iterdir()):
            return
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            if json.loads((self.root / MANIFEST).read_bytes())["format"] == _FORMAT:
                return
        raise Refusal("usage", f"{self.root} holds files of another kind. Choose another --out.")


def _rename(old: Path, new: Path) -> None:
    new.parent.mkdir(exist_ok=True)
    old.rename(new)


def _write(file: Path, data: object) -> None:
    atomic.write(file, json.dumps(data, indent=1) + "\n")
