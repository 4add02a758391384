"""What a workspace keeps outside itself, out of its agent's way: a lock, and the work in flight.

The journal exists only during a round or a write. It holds the whole ledger, so an agent that
forges the record and then kills the loop gains nothing.
"""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import filelock

from harness_min import atomic
from harness_min.backends import cache
from harness_min.loop.store import guard, layout
from harness_min.loop.store.experiment import Attempt
from harness_min.loop.store.layout import Files, Links, WorkspaceError
from harness_min.loop.store.ledger import Ledger, from_text, from_texts, to_text, to_texts


@dataclass
class Swap:
    """Replace one candidate by another, unless someone has saved a third meanwhile."""

    old: Files
    new: Files
    why: str  # for the user: what `new` is, and where `old` is kept


@dataclass
class Journal:
    ledger: Ledger
    instructions: guard.Instructions = field(default_factory=dict)  # as an agent's turn found them
    links: Links = field(default_factory=dict)  # the user's, among those and the candidate's files
    spared: list[str] = field(default_factory=list)  # protected paths that the user has changed
    attempt: Attempt | None = None  # None: the ledger is being written out
    swap: Swap | None = None  # the last step of writing it out

    @classmethod
    def read(cls, root: Path) -> "Journal | None":
        if (content := guard.read(path(root))) is None:
            return None
        try:
            data = json.loads(content)
            if data["format"] <= layout.FORMAT:
                texts, swap = data["instructions"].items(), data.get("swap")
                return cls(
                    Ledger(data["ledger"]),
                    {name: None if text is None else from_text(text) for name, text in texts},
                    data.get("links", {}),
                    data.get("spared", []),
                    data["attempt"] and Attempt.from_dict(data["attempt"]),
                    swap and Swap(from_texts(swap["old"]), from_texts(swap["new"]), swap["why"]),
                )
        except (ValueError, KeyError, TypeError, AttributeError):
            pass
        raise WorkspaceError(
            f"The journal of an unfinished round, {path(root)}, cannot be read. Delete it to go on "
            "from the workspace's own record."
        )

    def write(self, root: Path) -> None:
        files, swap = self.instructions.items(), self.swap
        data = {
            "format": layout.FORMAT,
            "ledger": self.ledger.entries,
            "instructions": {name: None if c is None else to_text(c) for name, c in files},
            "links": self.links,
            "spared": self.spared,
            "attempt": self.attempt and self.attempt.to_dict(),
            "swap": swap
            and {"old": to_texts(swap.old), "new": to_texts(swap.new), "why": swap.why},
        }
        atomic.write(path(root), json.dumps(data), durable=True)


def path(root: Path) -> Path:
    return cache.directory("workspaces") / f"{cache.key(str(root))}.json"


def stamp(root: Path) -> Path:
    """The witness's file."""
    return path(root).with_suffix(".ended")


def discard(root: Path) -> None:
    path(root).unlink(missing_ok=True)


@contextlib.contextmanager
def lock(root: Path) -> Iterator[None]:
    """Two locks: an agent can delete the one inside, and other users do not see the one outside."""
    with contextlib.ExitStack() as held:
        try:
            held.enter_context(filelock.FileLock(path(root).with_suffix(".lock"), blocking=False))
            if (root / layout.LOCK).parent.is_dir() and not (root / layout.LOCK).is_dir():
                held.enter_context(filelock.FileLock(root / layout.LOCK, blocking=False))
        except filelock.Timeout:
            raise WorkspaceError(
                f"Another loop or `harness-min log` is running in {root}. It records its own "
                "rounds; `harness-min log --dry-run` judges a candidate without recording it."
            ) from None
        yield
