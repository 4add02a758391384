"""When a run ends. Everything is counted from the record, so a resumed run keeps its budget."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from harness_min.loop.store import entries
from harness_min.loop.store.experiment import Experiment
from harness_min.loop.store.layout import WorkspaceError
from harness_min.loop.store.workspace import Workspace

STOPS = {
    "done": "The reviewer declared the work done or, with no reviewer, the agent did.",
    "target": "The best kernel reached the target.",
    "rounds": "The rounds are used up.",
    "time": "The time is used up.",
    "budget": "The models' tokens or dollars are used up.",
    "plateau": "Too many rounds in a row promoted nothing.",
    "exhausted": "The replay has no more candidates.",
    "error": "The judge or the reviewer cannot work.",
}
# No other candidate would fare better.
_FATAL = ("usage", "broken_problem", "environment", "too_large_for_cpu")


@dataclass(frozen=True)
class Rules:
    rounds: int
    minutes: float | None
    plateau: int  # 0: never
    target: float | None
    reviewed: bool
    max_tokens: int | None = None
    max_usd: float | None = None

    def __post_init__(self) -> None:
        for name in ("rounds", "minutes", "plateau", "target", "max_tokens", "max_usd"):
            if (value := getattr(self, name)) is not None and not 0 <= value < math.inf:
                option = name.replace("_", "-")
                raise WorkspaceError(f"--{option} must be a number from 0 up, not {value}.")

    def seconds_left(self, run: Sequence[Experiment]) -> float:
        return math.inf if self.minutes is None else self.minutes * 60 - sum(e.seconds for e in run)

    def stop(
        self, workspace: Workspace, run: Sequence[Experiment], gpu: str | None
    ) -> tuple[str, str] | None:
        """Return a code of STOPS and a sentence, if this run is over."""
        played = rounds_in(run)
        last = played[-1] if played else None
        if last and workspace.best and last.outcome != "tampered":
            if last.review and last.review.decision == "done" and not last.demoted:
                return "done", "The reviewer declared the work done."
            if (
                last.note.done
                and not self.reviewed
                and (last.verdict or last.outcome == "unchanged")
            ):
                return "done", "The agent declared the work done. No reviewer checked that."
        if self.target == 0 and workspace.best:
            return "target", "There is a right kernel."
        if self.target and (timing := workspace.best_timing()) and timing[1] == gpu:
            if timing[0].speedup_interval[0] >= self.target:
                return "target", f"The speed-up's whole interval is at {self.target:g}x or above."
        if len(played) >= self.rounds:
            return "rounds", f"The limit of {self.rounds} on rounds is reached."
        if self.seconds_left(run) <= 0:
            return "time", f"The limit of {self.minutes:g} min is reached."
        if stop := self._budget(run):
            return stop
        recent = played[-self.plateau :]
        if len(played) >= self.plateau > 0 and not any(e.promoted for e in recent):
            return "plateau", f"The last {self.plateau} of the rounds promoted nothing."
        return None

    def _budget(self, run: Sequence[Experiment]) -> tuple[str, str] | None:
        """A budget that cannot be counted stops the run too, rather than being overrun."""
        usage = [usage for e in run for usage in e.usage]
        if self.max_tokens is not None:
            if blind := [u.model for u in usage if u.input_tokens is None]:
                return "error", f"{blind[0]} reports no tokens, so --max-tokens cannot be kept."
            if entries.tokens(run) >= self.max_tokens:
                return "budget", f"The limit of {self.max_tokens:,} tokens is reached."
        if self.max_usd is not None:
            if blind := [u.model for u in usage if u.usd is None]:
                return "error", f"The price of {blind[0]} is unknown. Give --max-tokens instead."
            if sum(u.usd or 0 for u in usage) >= self.max_usd:
                return "budget", f"The limit of ${self.max_usd:g} is reached."
        return None


def rounds_in(experiments: Sequence[Experiment]) -> list[Experiment]:
    """The experiments that cost a round: not the user's own, and not those cut short."""
    return [e for e in experiments if e.round and e.outcome != "interrupted"]


def fatal(e: Experiment) -> str:
    if e.verdict is not None and e.verdict.reason in _FATAL:
        return f"The judge cannot work ({e.verdict.reason}). {e.reason}"
    return ""
