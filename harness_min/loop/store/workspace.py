"""A workspace: its record, and the only code that changes its files.

It undoes only what an agent did during its own turn, and says so whenever it moves or replaces a
file.
"""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from harness_min import credentials
from harness_min.loop import text
from harness_min.loop.store import guard, journal, layout, recovery, solution, witness
from harness_min.loop.store.experiment import Attempt
from harness_min.loop.store.journal import Journal, Swap
from harness_min.loop.store.layout import Files, Folder, WorkspaceError
from harness_min.loop.store.ledger import Ledger, from_text, to_text
from harness_min.loop.store.record import WorkspaceRecord
from harness_min.loop.store.solution import Solution


class Workspace(WorkspaceRecord):
    """The record as it stood when this was opened. Opening changes nothing and needs no lock."""

    def __init__(self, folder: Folder, say: text.Say | None = None) -> None:
        self.root = Path(folder).resolve()
        self.candidate = self.root / layout.CANDIDATE
        self.kept: list[str] = []  # the user's files that `init` found in its way, and left alone
        self._say = say or (lambda line: print(line, file=sys.stderr))
        self._state: Journal
        self._load(wait=False)
        self.mask = credentials.Mask({e.agent for e in self.experiments})

    @property
    def pending(self) -> Attempt | None:
        """A round in flight, or one whose loop was killed."""
        return self._state.attempt

    @property
    def ledger(self) -> Ledger:
        """The entries, of which all the record is the sum."""
        return self._state.ledger

    def say(self, line: str) -> None:
        """Tell the user, with no credential in it."""
        self._say(self.mask(text.clean(line)))

    def read_candidate(self) -> bytes:
        return guard.read(self.candidate) or b""

    def snapshot(self) -> Files:
        """The candidate as it is judged and recorded: all of its files, with credentials masked."""
        files, _ = self._solution.read()
        return {path: from_text(self.mask.code(to_text(c))) for path, c in files.items()}

    def left_out(self) -> list[str]:
        """The files in solution/ that are too large, or too many, to be part of the candidate."""
        return self._solution.read()[1]

    def changes(self) -> list[str]:
        """The protected paths that differ from the record."""
        return guard.changes(self.root, self.files, self._state.instructions)

    def tampering(self) -> list[str]:
        """The changes made while an agent, a candidate or a reviewer ran."""
        return [path for path in self.changes() if path not in self._state.spared]

    def conflicts(self) -> list[str]:
        """The user's changes that contradict the record. Their own files beside it do not."""
        ours = {*self.files, *guard.folders(self.files)}
        spared = (path for path in self._state.spared if os.path.lexists(self.root / path))
        return [path for path in spared if path in ours or guard.is_experiment(path)]

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Take the sole right to write, and finish a write that a killed process began."""
        with journal.lock(self.root):
            unfinished, homeless = self._load(wait=True)
            if unfinished:
                with self._aside() as aside:
                    for path, content in homeless.items():
                        aside.keep(path, content)
                self._state.write(self.root)  # before the witness forgets whose changes these are
            with witness.watching(journal.stamp(self.root)):
                if unfinished and not self.pending:
                    self._write_out()
                yield

    def take_stock(self) -> None:
        """Between rounds: count every change as the user's, and write the files that are missing.

        Git may have ignored those. One that holds a credential stays missing.
        """
        if self.pending:
            return
        self._state.spared = self.changes()
        if self.conflicts():
            return
        missing = [
            path
            for path in self._state.spared
            if path in self.files
            and self.mask(to_text(self.files[path])) == to_text(self.files[path])
        ]
        if missing:
            self._enforce(missing)
            self.say(f"Wrote missing files again, from the ledger: {text.listed(missing)}.")

    def repair(self) -> list[str]:
        """Make the files that contradict the record match it again. Return their paths."""
        if conflicts := self.conflicts():
            self._enforce(conflicts)
        self.take_stock()
        return conflicts

    def begin(self, attempt: Attempt) -> None:
        """Start an agent's turn: until it ends, the instructions are protected too."""
        files = {path: self.root / path for path in layout.INSTRUCTIONS}
        self._state.instructions = {path: guard.read(file) for path, file in files.items()}
        self._state.links = self._solution.links()
        self._state.links |= {p: to for p, file in files.items() if (to := guard.target_of(file))}
        self.save(attempt)

    def offer(self, files: Files) -> None:
        """Write the files of an agent that replies with them."""
        files = {path: content for path, content in files.items() if path not in self.frozen()}
        with self._aside() as aside:
            self._solution.write(self._solution.read()[0] | files, self._state.links, aside)

    def pause(self, attempt: Attempt) -> None:
        """End an agent's turn. The instructions that it left alone are the user's to edit again."""
        changed, before = self.changes(), self._state.instructions
        self._state.instructions = {path: before[path] for path in changed if path in before}
        self.save(attempt)

    def save(self, attempt: Attempt) -> None:
        """Keep an attempt in the journal, where a kill cannot lose it."""
        self._state.attempt = attempt
        self._state.write(self.root)

    def abandon(self) -> None:
        """End a round in which nothing happened."""
        self._state = Journal(self._state.ledger, spared=self._state.spared)
        journal.discard(self.root)

    def append(self, additions: Files, swap: Swap | None = None) -> None:
        """Add an entry, and undo any tampering. Once the journal has it, nothing can lose it."""
        if undone := self.tampering():
            self.say(f"Undoing the round's changes to {text.listed(undone)}.")
        self._commit(self._state.ledger.plus(additions), swap)

    def rewrite(self, ledger: Ledger) -> None:
        """Replace the ledger by one with other text. A user's edit to that is set aside."""
        old, new, spared = self.files, ledger.files, self._state.spared
        touched = [path for path in old if new.get(path) != old[path]]
        self._state.ledger, self._state.spared = ledger, [p for p in spared if p not in touched]
        self._state.write(self.root)
        for path in touched:
            if path not in spared:
                (self.root / path).unlink()
        self._commit(ledger)

    def _commit(self, ledger: Ledger, swap: Swap | None = None) -> None:
        """Make a ledger the workspace's, and then swap the candidate."""
        self._state.ledger, self._state.attempt, self._state.swap = ledger, None, swap
        self._state.write(self.root)
        self._read(ledger.files)
        self._write_out()

    def restore(self, old: Files | None = None) -> None:
        """Put the best back in solution/, or do so only if that still holds `old`.

        Code that the record lacks is set aside.
        """
        found = self.snapshot()
        if found == self.best_candidate or old not in (None, found):
            return
        why = f"experiment {self.best.number}" if self.best else "the starting point"
        if same := [e for e in self.experiments if solution.same_text(e.candidate, found)]:
            why += f". What it held is kept in {layout.experiment(same[-1].number, '')}"
        elif found != self.start:
            with self._aside() as aside:
                for path, content in found.items():
                    if content and content != self.best_candidate.get(path):
                        aside.keep(f"{layout.SOLUTION}/{path}", content)
        self._state.links = self._solution.links()
        self._commit(self._state.ledger, Swap(found, self.best_candidate, why))

    @property
    def _solution(self) -> Solution:
        return Solution(self.root, self.frozen())

    def _aside(self) -> guard.Aside:
        return guard.Aside(self.root, self.say, self.mask)

    def _enforce(self, paths: list[str]) -> None:
        others = set(self.changes()) - set(paths)
        with self._aside() as aside:
            guard.enforce(self.root, self.files, others, aside)
        left = self.changes()
        self._state.spared = [path for path in self._state.spared if path in left]

    def _write_out(self) -> None:
        state = self._state
        with self._aside() as aside:
            guard.enforce(self.root, self.files, state.spared, aside)
            guard.put_back(self.root, state.instructions, state.links, aside)
            if state.swap:
                self._swap(state.swap, aside)
        if changed := self.tampering():
            raise WorkspaceError(
                f"Something keeps changing {self.root / changed[0]}. Stop it first."
            )
        self.abandon()

    def _swap(self, swap: Swap, aside: guard.Aside) -> None:
        found = self.snapshot()
        if any(c and c not in (swap.old.get(p), swap.new.get(p)) for p, c in found.items()):
            self.say(f"{layout.SOLUTION}/ was edited meanwhile, and is left as it is.")
            return
        changed = [path for path in found | swap.new if found.get(path) != swap.new.get(path)]
        if changed:
            paths = text.listed([f"{layout.SOLUTION}/{path}" for path in changed])
            self.say(f"Reset {paths} to {swap.why}.")
        self._solution.write(swap.new, self._state.links, aside)

    def _load(self, wait: bool) -> tuple[bool, Files]:
        """Return whether there is a journal, and what of it must be set aside to go on."""
        found = Journal.read(self.root) if self.root.is_dir() else None
        homeless: Files = {}
        if found:
            recovery.require_same_workspace(self.root, found)
            if (ended := witness.ended(journal.stamp(self.root), wait)) is not None:
                with contextlib.suppress(FileNotFoundError):  # its command has just finished
                    ended = max(ended, journal.path(self.root).stat().st_mtime_ns)
                found, homeless = recovery.Recovery(self.root, ended)(found)
        self._state = found or Journal(Ledger.read(self.root))
        if layout.SETTINGS not in self._state.ledger.files:
            raise WorkspaceError(
                f"{self.root} is no workspace: it has no {layout.LEDGER}. Make one with "
                "`harness-min init DIR --problem NAME`."
            )
        self._read(self._state.ledger.files)
        if not found:
            self._state.spared = self.changes()
        return found is not None, homeless
