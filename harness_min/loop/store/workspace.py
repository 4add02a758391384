"""A workspace: what its ledger says, and the one way to add to it."""

import ast
import contextlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness_min import atomic
from harness_min.judge.script import MAX_BYTES
from harness_min.judge.verdict import Timed
from harness_min.loop.store import guard, journal, layout, records
from harness_min.loop.store.experiment import Attempt, Experiment
from harness_min.loop.store.journal import Journal
from harness_min.loop.store.layout import Files, Folder, WorkspaceError
from harness_min.loop.store.ledger import Ledger


@dataclass(frozen=True)
class Settings:
    """What `init` fixed, so that all the experiments can be compared."""

    problem: str
    overrides: dict[str, Any]
    allow_library: bool
    climb: bool

    def encode(self, identity: str) -> bytes:
        sizes = {name: repr(value) for name, value in self.overrides.items()}  # JSON has no tuples
        data = {"format": layout.FORMAT, "id": identity, **vars(self), "overrides": sizes}
        return f"{json.dumps(data, indent=1)}\n".encode()

    @classmethod
    def decode(cls, content: bytes) -> "Settings":
        data = json.loads(content)
        sizes = {name: ast.literal_eval(text) for name, text in data["overrides"].items()}
        return cls(data["problem"], sizes, data["allow_library"], data["climb"])


class Workspace:
    """The record as it stood when this was opened. Opening changes nothing and needs no lock."""

    def __init__(self, folder: Folder) -> None:
        self.root = Path(folder).resolve()
        self.candidate = self.root / layout.CANDIDATE
        self.kept: list[str] = []  # the user's files that `init` found in its way, and left alone
        self.pending: Attempt | None = None  # a round in flight, or one whose loop was killed
        self._instructions: guard.Instructions = {}
        self._load()

    @property
    def best(self) -> Experiment | None:
        """The kernel to beat. None while that is still the reference."""
        return next(iter(self.bests()), None)

    def bests(self) -> list[Experiment]:
        """The promoted experiments that still stand, the latest first."""
        demoted = {number for e in self.experiments for number in e.demoted}
        return [e for e in reversed(self.experiments) if e.promoted and e.number not in demoted]

    @property
    def best_source(self) -> bytes:
        return self.best.source if self.best else self.files[layout.START]

    def best_timing(self) -> tuple[Timed, str] | None:
        """The best kernel's latest timing and its GPU. A later one owes nothing to lucky wins."""
        if best := self.best:
            for e in reversed(self.experiments):
                role = "candidate" if e.source == best.source else layout.experiment(best.number)
                if e.verdict is not None and (side := e.verdict.side(role)):
                    return side, e.verdict.device
        return None

    @property
    def runs(self) -> list[dict[str, Any]]:
        """How each finished `optimize` ended."""
        return [json.loads(line) for line in self.files.get(layout.RUNS, b"").splitlines()]

    def frozen(self) -> Files:
        """The problem, and the modules that it imports, by their paths within solution/."""
        inside = (path for path in self.files if path.startswith("solution/"))
        return {path.removeprefix("solution/"): self.files[path] for path in inside}

    def read_candidate(self) -> bytes:
        return guard.read(self.candidate, MAX_BYTES + 1) or b""

    def changes(self) -> list[str]:
        """The protected paths that differ from the record."""
        return guard.changes(self.root, self.files, self._instructions)

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Take the sole right to write, and finish a write that a killed process began."""
        with journal.lock(self.root):
            if (found := self._load()) and found.attempt is None:
                self._write_out()
            yield

    def begin(self, attempt: Attempt) -> None:
        """Start a round: from here on, the instructions are protected too."""
        self._instructions = {p: guard.read(self.root / p) for p in layout.INSTRUCTIONS}
        self.save(attempt)

    def save(self, attempt: Attempt) -> None:
        Journal(self._ledger, self._instructions, attempt.to_dict()).write(self.root)

    def pause(self, attempt: Attempt) -> None:
        """Leave a round to be resumed, and let the user edit the instructions meanwhile."""
        found = Journal.read(self.root)
        if found and found.attempt and not self.changes():
            self._instructions = {}
            self.save(attempt)

    def abandon(self) -> None:
        """End a round in which nothing happened."""
        self.pending, self._instructions = None, {}
        journal.discard(self.root)

    def append(self, additions: Files) -> None:
        """Add an entry, and undo any tampering. Once the journal has it, nothing can lose it."""
        ledger = self._ledger.plus(additions)
        Journal(ledger, self._instructions).write(self.root)
        self._adopt(ledger)
        self._write_out()

    def restore(self) -> None:
        """Put the best back in the file to edit. Code that the record lacks is moved aside."""
        found = guard.read(self.candidate)
        if found != self.best_source:
            if found not in (self.files[layout.START], *(e.source for e in self.experiments)):
                guard.Aside(self.root).move(layout.CANDIDATE)
            atomic.write(self.candidate, self.best_source)

    def _write_out(self) -> None:
        guard.enforce(self.root, self.files, self._instructions)
        if changed := self.changes():
            raise WorkspaceError(
                f"Something keeps changing {self.root / changed[0]}. Stop it first."
            )
        self.abandon()

    def _load(self) -> Journal | None:
        found = Journal.read(self.root) if self.root.is_dir() else None
        ledger = found.ledger if found else Ledger.read(self.root)
        if layout.SETTINGS not in ledger.files:
            raise WorkspaceError(
                f"{self.root} is no workspace: it has no {layout.LEDGER}. Make one with "
                "`harness-min init DIR --problem NAME`."
            )
        if found:
            self._require_same(ledger)
        self._instructions = found.instructions if found else {}
        self.pending = Attempt.from_dict(found.attempt) if found and found.attempt else None
        self._adopt(ledger)
        return found

    def _require_same(self, ledger: Ledger) -> None:
        """Never take one workspace's journal to another that has been put in its place."""
        try:
            here = json.loads(Ledger.read(self.root).files[layout.SETTINGS])["id"]
        except (WorkspaceError, KeyError, ValueError, TypeError):
            return
        if here != json.loads(ledger.files[layout.SETTINGS])["id"]:
            raise WorkspaceError(
                f"A different workspace had an unfinished round in {self.root}. If you replaced "
                f"it yourself, delete {journal.path(self.root)}."
            )

    def _adopt(self, ledger: Ledger) -> None:
        self._ledger, self.files = ledger, ledger.files
        self.settings = Settings.decode(self.files[layout.SETTINGS])
        count = sum(path.endswith("/experiment.json") for path in self.files)
        self.experiments = [Experiment.read(self.files, n) for n in range(1, count + 1)]

    def standing(self) -> str:
        """Say which kernel is the best, and how good it is."""
        if not self.best:
            return "No kernel has been promoted."
        where = layout.experiment(self.best.number)
        if not (timing := self.best_timing()):
            return f"The best kernel is {where}. It is right; nothing was timed."
        side, gpu = timing
        low, high = side.speedup_interval
        return (
            f"The best kernel is {where}: {side.ms:.4g} ms on {gpu}, {side.speedup:.2f}x the "
            f"reference's speed (95% interval {low:.2f} to {high:.2f})."
        )

    def __repr__(self) -> str:
        table = [records.text_table(self.experiments)] * bool(self.experiments)
        return "\n".join([*table, self.standing()])
