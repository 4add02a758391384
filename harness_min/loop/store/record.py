"""What a ledger says: the settings, the experiments, and which of them is the best."""

import ast
import json
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness_min.judge.verdict import Timed
from harness_min.loop.store import entries, layout
from harness_min.loop.store.experiment import Experiment
from harness_min.loop.store.layout import Files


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


class WorkspaceRecord:
    """What can be read of a workspace: its settings, its experiments and the best of them."""

    def __init__(self, root: Path, files: Files) -> None:
        self.root = root
        self._read(files)

    def _read(self, files: Files) -> None:
        self.files = files
        self.settings = Settings.decode(files[layout.SETTINGS])
        self.experiments: list[Experiment] = []
        while layout.experiment(number := len(self.experiments) + 1, "experiment.json") in files:
            self.experiments.append(e := Experiment.read(files, number))
            if e.verdict is not None:
                e.verdict.repeat = self.located(e.verdict.repeat)

    @property
    def best(self) -> Experiment | None:
        """The kernel to beat. None while that is still the reference."""
        return next(iter(self.bests()), None)

    def bests(self) -> list[Experiment]:
        """The promoted experiments that still stand, the latest first."""
        demoted = {number for e in self.experiments for number in e.demoted}
        return [e for e in reversed(self.experiments) if e.promoted and e.number not in demoted]

    @property
    def start(self) -> Files:
        """The candidate that the workspace began with."""
        siblings = layout.below(self.files, layout.START_SIBLINGS)
        return {layout.MAIN: self.files[layout.START]} | siblings

    @property
    def best_candidate(self) -> Files:
        return self.best.candidate if self.best else self.start

    @property
    def best_source(self) -> bytes:
        return self.best_candidate[layout.MAIN]

    def best_timing(self) -> tuple[Timed, str] | None:
        """The best kernel's latest timing and its GPU. A later one owes nothing to lucky wins."""
        if best := self.best:
            for e in reversed(self.experiments):
                itself = e.candidate == best.candidate
                role = "candidate" if itself else layout.experiment(best.number)
                if e.verdict is not None and (side := e.verdict.side(role)):
                    return side, e.verdict.device
        return None

    @property
    def runs(self) -> list[dict[str, Any]]:
        """How each finished `optimize` ended."""
        return [json.loads(line) for line in self.files.get(layout.RUNS, b"").splitlines()]

    def frozen(self) -> Files:
        """The problem, and the files that it uses, by their paths within solution/."""
        return layout.below(self.files, layout.SOLUTION)

    def located(self, command: str) -> str:
        """Make a command that repeats a verdict work from any folder.

        The ledger has its paths relative to the workspace, which may be moved or cloned.
        """
        ours = (f"{layout.SOLUTION}/", "experiments/")
        words = shlex.split(command)
        return shlex.join(str(self.root / w) if w.startswith(ours) else w for w in words)

    def standing(self) -> str:
        """Say which kernel is the best, and how good it is."""
        if not self.best:
            return "No kernel has been promoted."
        where = layout.experiment(self.best.number)
        if not (timing := self.best_timing()):
            return (
                f"The kernel that is kept is {where}. It is right. Nothing was timed, so it may "
                "not be the fastest."
            )
        side, gpu = timing
        low, high = side.speedup_interval
        return (
            f"The best kernel is {where}: {side.ms:.4g} ms on {gpu}, {side.speedup:.2f}x the "
            f"reference's speed (95% interval {low:.2f} to {high:.2f})."
        )

    def __repr__(self) -> str:
        parts = [entries.text_table(self.experiments), entries.spent(self.experiments)]
        return "\n".join([*filter(None, parts), self.standing()])
