"""An attempt, before it is judged, and an experiment, as it is recorded."""

import json
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from harness_min.judge.verdict import Verdict
from harness_min.loop.store import layout
from harness_min.loop.store.layout import Files

# The codes are stable: programs may branch on them.
OUTCOMES = {
    "promoted": "Right, and faster than the best so far by more than the noise.",
    "baseline": "The first right kernel, kept as the one to beat although it beats nothing.",
    "correct": "The first right kernel, found without a GPU. Nothing was timed.",
    "slower": "Right, but slower than the best so far.",
    "within_noise": "Right, but the difference from the best so far is within the noise.",
    "untimed": "Right, but without a GPU it cannot be shown to beat the best so far.",
    "unchanged": "The code is that of the best so far.",
    "failed": "The judge failed it.",
    "repeat": "The same code was refused before.",
    "not_judged": "The judge could not decide on this machine.",
    "tampered": "The problem, the records or the instructions were edited. That was undone.",
    "vetoed": "The reviewer refused it.",
    "unreviewed": "The reviewer gave no decision.",
    "agent_timeout": "The agent did not finish in time.",
    "agent_crashed": "The agent exited with an error.",
    "interrupted": "The loop was stopped in the middle of the round.",
}
PROMOTIONS = ("promoted", "baseline", "correct")
USER = "user"


@dataclass
class Note:
    """What the author says of an attempt. None of it is checked, and none of it decides."""

    idea: str = ""
    prediction: str = ""
    lesson: str = ""
    tags: list[str] = field(default_factory=list)
    done: bool = False


@dataclass
class Review:
    decision: str  # approve, veto, done, or none if the reviewer gave no answer
    notes: str


@dataclass
class Attempt:
    """A round in flight, as the journal keeps it."""

    agent: str = USER
    round: int | None = None  # counted over the workspace's life; None outside the loop
    run: str = ""  # which `optimize` it belongs to
    note: Note = field(default_factory=Note)
    source: str | None = None  # None while the agent is at work
    failure: tuple[str, str] | None = None  # an outcome and its reason, if there is no judging
    logs: dict[str, str] = field(default_factory=dict)  # by file name
    seconds: float = 0.0

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "Attempt":
        data = data | {"note": Note(**data["note"])}
        return cls(**data)


@dataclass(repr=False)
class Experiment:
    number: int
    date: str
    agent: str
    round: int | None
    run: str
    note: Note
    source: bytes
    outcome: str = ""
    reason: str = ""
    parent: int | None = None  # the experiment to beat; None for the reference
    gain: float | None = None  # the time to beat over this one's, less 1
    noise: float | None = None  # the gain that it had to exceed
    verdict: Verdict | None = None
    review: Review | None = None
    undone: list[str] = field(default_factory=list)  # the paths that were tampered with
    demoted: list[int] = field(default_factory=list)  # earlier bests that failed when run again
    seconds: float = 0.0

    @property
    def promoted(self) -> bool:
        return self.outcome in PROMOTIONS

    @property
    def ms(self) -> float | None:
        return self.verdict.candidate_ms if self.verdict is not None else None

    @property
    def speedup(self) -> float | None:
        """Over the reference, in this experiment's own run."""
        return self.verdict.speedup if self.verdict is not None else None

    def to_dict(self) -> dict[str, Any]:
        """Everything but the source and the verdict, which have files of their own."""
        own = {k: v for k, v in asdict(self).items() if k not in ("source", "verdict")}
        return {"format": layout.FORMAT, **own, "ms": self.ms, "speedup": self.speedup}

    @classmethod
    def read(cls, files: Files, number: int) -> "Experiment":
        data = json.loads(files[layout.experiment(number, "experiment.json")])
        verdict = files.get(layout.experiment(number, "verdict.json"))
        data |= {
            "note": Note(**data["note"]),
            "review": data["review"] and Review(**data["review"]),
            "source": files[layout.experiment(number)],
            "verdict": Verdict.from_dict(json.loads(verdict)) if verdict else None,
        }
        return cls(**{f.name: data[f.name] for f in fields(cls) if f.name in data})

    def __repr__(self) -> str:
        return f"Experiment {self.number}: {self.outcome}. {self.reason}"
