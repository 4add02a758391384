"""The record itself: numbered entries, each of which appends text to some files.

The problem, the experiments and the learned patterns on disk are only the sum of these entries, so
an edit to them shows and can be undone. Each entry's checksum covers the one before it.
"""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from harness_min.loop.store import layout
from harness_min.loop.store.layout import Files, WorkspaceError

Entry = dict[str, Any]


class Ledger:
    def __init__(self, entries: Sequence[Entry] = ()) -> None:
        self.entries = list(entries)
        self.files: Files = {}  # everything that must be on disk, the entries first
        for number, entry in enumerate(self.entries):
            self.files[_path(number)] = f"{json.dumps(entry, indent=1)}\n".encode()
        for entry in self.entries:
            for path, text in entry["append"].items():
                self.files[path] = self.files.get(path, b"") + from_text(text)

    @classmethod
    def read(cls, root: Path) -> "Ledger":
        entries: list[Entry] = []
        for number in range(len(on_disk(root))):
            file = root / _path(number)
            try:
                entry = json.loads(file.read_bytes())
                if entry["format"] > layout.FORMAT:
                    raise WorkspaceError(
                        f"{root} has format {entry['format']}, and this harness reads up to "
                        f"{layout.FORMAT}. Upgrade kernel-agent-lab."
                    )
                sound = entry["checksum"] == _checksum(entries, entry["append"])
                sound = sound and all(_allowed(path, number) for path in entry["append"])
            except (OSError, ValueError, KeyError, TypeError):
                sound = False
            if not sound:
                raise WorkspaceError(
                    f"{file} is missing, damaged or edited, so the record cannot be trusted. "
                    "Restore it from a copy, or make a new workspace with `harness-min init "
                    "--start` from your best kernel. Nothing was changed. To take a secret out of "
                    "the record, restore it and run `harness-min redact`."
                )
            entries.append(entry)
        return cls(entries)

    def plus(self, additions: Files) -> "Ledger":
        append = to_texts(additions)
        checksum = _checksum(self.entries, append)
        return Ledger(
            [*self.entries, {"format": layout.FORMAT, "checksum": checksum, "append": append}]
        )

    def rewritten(self, change: Callable[[str, bytes], tuple[str, bytes]]) -> "Ledger":
        """The same entries, with each path and what is appended to it passed through `change`."""
        entries: list[Entry] = []
        for entry in self.entries:
            append = to_texts(dict(change(*item) for item in from_texts(entry["append"]).items()))
            entries.append(entry | {"checksum": _checksum(entries, append), "append": append})
        return Ledger(entries)

    def paths(self) -> list[str]:
        return [_path(number) for number in range(len(self.entries))]


def on_disk(root: Path) -> list[str]:
    """The paths of the entries that a workspace has."""
    names = (file.name for file in (root / layout.LEDGER).glob("*.json") if file.stem.isdigit())
    return sorted(f"{layout.LEDGER}/{name}" for name in names)


def to_text(content: bytes) -> str:
    """Carry any bytes in JSON, readably if they are UTF-8."""
    return content.decode(errors="surrogateescape")


def from_text(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def to_texts(files: Files) -> dict[str, str]:
    return {path: to_text(content) for path, content in files.items()}


def from_texts(texts: Mapping[str, str]) -> Files:
    return {path: from_text(text) for path, text in texts.items()}


def _path(number: int) -> str:
    return f"{layout.LEDGER}/{number:04}.json"


def _checksum(earlier: Sequence[Entry], append: dict[str, str]) -> str:
    covered = [earlier[-1]["checksum"] if earlier else "", append]
    return hashlib.sha256(json.dumps(covered, sort_keys=True).encode()).hexdigest()


def _allowed(path: str, number: int) -> bool:
    """A ledger from elsewhere must not make us write outside the workspace, or thaw the problem."""
    first, *rest = PurePosixPath(path).parts
    folders = (
        (*layout.RECORDS, layout.SOLUTION) if number == 0 else ("experiments", layout.PATTERNS)
    )
    return first in folders and ".." not in rest and "\\" not in path
