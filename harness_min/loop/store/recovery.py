"""After a command was killed: tell what its agent changed from what the user has changed since.

A change is the user's if the file system dates it after the command's end. That date is the inode's
change time, which, unlike the time of modification, no program can set.
"""

import json
import os
from dataclasses import dataclass, replace
from pathlib import Path

from harness_min.loop.store import guard, journal, layout, ledger, solution
from harness_min.loop.store.journal import Journal
from harness_min.loop.store.layout import Files, WorkspaceError
from harness_min.loop.store.ledger import Ledger
from harness_min.loop.store.solution import Solution


@dataclass
class Recovery:
    root: Path
    ended: int  # in nanoseconds

    def __call__(self, found: Journal) -> tuple[Journal, Files]:
        """Return the journal with the user's changes accepted, and what then has no other home."""
        now, homeless = replace(found), {}
        if self._ledger_is_the_users(found):  # they pulled, or checked out another branch
            now.ledger, now.attempt, now.swap = Ledger.read(self.root), None, None
            homeless = _not_in(now.ledger, found)
        now.instructions = dict(found.instructions)
        for path, content in found.instructions.items():
            if self._later(path) and (edited := guard.read(self.root / path)) != content:
                del now.instructions[path]
                homeless |= {path: content} if content and edited is None else {}
        changed = guard.changes(self.root, now.ledger.files, {})
        now.spared = [path for path in changed if self._is_the_users(path, now)]

        on_disk = Solution(self.root, layout.below(now.ledger.files, layout.SOLUTION))
        candidate, _ = on_disk.read()
        if any(self._later(f"{layout.SOLUTION}/{path}", or_folder=False) for path in candidate):
            now.links = {p: t for p, t in now.links.items() if p in now.instructions}
            now.links |= on_disk.links()
            if now.attempt and now.attempt.candidate is None:  # none of it counts as the agent's
                now.attempt = replace(now.attempt, candidate={})
        return now, homeless

    def _ledger_is_the_users(self, found: Journal) -> bool:
        ours, there = found.ledger.paths(), ledger.on_disk(self.root)
        differing = [
            path
            for path in sorted({*ours, *there})
            if not guard.same(guard.read(self.root / path), found.ledger.files.get(path))
        ]
        if not there or not differing:
            return False
        unwritten = found.attempt is None and differing[0] not in there
        return not unwritten and self._later(differing[0])

    def _is_the_users(self, path: str, now: Journal) -> bool:
        if path in now.spared:
            return True
        if path in now.ledger.paths():
            return False  # the journal's ledger has won, and must be whole before the journal goes
        if now.attempt is None and (wanted := now.ledger.files.get(path)) is not None:
            if guard.begins(wanted, guard.read(self.root / path) or b""):
                return False  # the write had not got this far
        return self._later(path)

    def _later(self, path: str, or_folder: bool = True) -> bool:
        """A file that is gone is dated by the nearest folder that is left."""
        place = self.root / path
        while or_folder and not os.path.lexists(place):
            place = place.parent
        times = [place.lstat().st_ctime_ns] if os.path.lexists(place) else []
        times += [place.stat().st_ctime_ns] if place.exists() else []
        return max(times, default=0) > self.ended


def require_same_workspace(root: Path, found: Journal) -> None:
    """Never take one workspace's journal to another that has been put in its place."""
    try:
        here = json.loads(Ledger.read(root).files[layout.SETTINGS])["id"]
    except (WorkspaceError, KeyError, ValueError, TypeError):
        return
    if here != json.loads(found.ledger.files[layout.SETTINGS])["id"]:
        raise WorkspaceError(
            f"A different workspace had an unfinished round in {root}. If you replaced it "
            f"yourself, delete {journal.path(root)}."
        )


def _not_in(new: Ledger, old: Journal) -> Files:
    """The experiments and the unjudged candidate that a journal has, and a ledger lacks."""
    files = {
        path: content
        for path, content in old.ledger.files.items()
        if guard.is_experiment("/".join(path.split("/")[:2])) and new.files.get(path) != content
    }
    attempt = old.attempt
    if (
        attempt
        and attempt.candidate
        and not solution.same_text(attempt.candidate, attempt.base or {})
    ):
        files |= {f"{layout.SOLUTION}/{path}": c for path, c in attempt.candidate.items()}
    return files
