"""A batch's JSON Lines file, and which of its verdicts still stand."""

import contextlib
import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import filelock

from harness_min import companions
from harness_min.judge.verdict import Refusal

Record = dict[str, Any]

# These may be the machine's doing: load, or a process ended for want of memory.
_TRANSIENT = ("timeout", "crash")
# Nothing says when what was missing has been installed.
_MISSING = re.compile(r"ModuleNotFoundError|FileNotFoundError|No such file")


class Results:
    """The last line for each key. Lines are only ever appended."""

    def __init__(self, file: Path) -> None:
        self._file, self.records = file, dict[str, Record]()
        text = file.read_text(encoding="utf-8-sig", errors="replace") if file.exists() else ""
        self._open_line = bool(text) and not text.endswith("\n")
        for number, line in enumerate(text.splitlines(), 1):
            try:
                record = json.loads(line)
                self.records[record["key"]] = record | {"status": record["status"]}
            except (ValueError, KeyError, TypeError):
                # A line that a killed run cut short is passed over.
                if not ('{"schema"'.startswith(line.strip()) or line.startswith('{"schema"')):
                    raise Refusal(
                        "usage", f"Line {number} of {file} is no verdict. Choose another --out."
                    ) from None

    def stands(self, key: str) -> bool:
        """Whether there is a verdict that judging again could not change."""
        record = self.records.get(key)
        if not record or record["status"] not in ("pass", "fail"):
            return False
        if record["reason"] in _TRANSIENT or _MISSING.search(record["message"]):
            return False
        return all(digest(Path(file)) == known for file, known in record.get("files", {}).items())

    def add(self, record: Record) -> None:
        with self._file.open("a", encoding="utf-8") as file:
            file.write("\n" * self._open_line + json.dumps(record) + "\n")
        self.records[record["key"]], self._open_line = record, False


@contextlib.contextmanager
def opened(file: Path) -> Iterator[Results]:
    """Take the sole right to write to a file of verdicts, and leave nothing else behind."""
    lock = Path(f"{file}.lock")
    try:
        Results(file)  # refuse another kind of file before anything is made beside it
        file.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(lock, blocking=False):
            try:
                file.open("a").close()  # find out now, not after the first verdict
                yield Results(file)
            finally:
                with contextlib.suppress(OSError):
                    lock.unlink()
    except filelock.Timeout:
        raise Refusal("usage", f"Another run is writing to {file}.") from None
    except OSError as error:
        raise Refusal("usage", f"Cannot use {file}: {error.strerror}.") from None


def key(setting: object, scripts: Iterable[Path]) -> str:
    """Covers the scripts and the files that they name, so that adding one of those counts too."""
    files = [
        (os.path.relpath(file, script.parent), digest(file))
        for script in scripts
        for file in (script, *sorted(companions.find(script)))
        if file.suffix not in (".jsonl", ".lock")  # a script that names its folder may name ours
    ]
    return hashlib.sha256(repr((setting, files)).encode()).hexdigest()[:24]


def digest(file: Path) -> str | None:
    try:
        with file.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError:
        return None
