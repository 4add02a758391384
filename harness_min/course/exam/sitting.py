"""One sitting of the test: a folder with the problem, the answer, and exam.json."""

import json
import random
import tempfile
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path

from harness_min import atomic
from harness_min.course.exam import operators
from harness_min.course.grader import speed
from harness_min.judge.verdict import Verdict

FORMAT = 1
MINUTES = 30


class ExamError(ValueError):
    """The folder cannot be used."""


@dataclass(frozen=True)
class Attempt:
    minutes: float  # when it was handed in; the judge's own time is not the learner's
    reason: str
    right: bool
    speed: float | None  # the share of the copy bandwidth, on a GPU

    @property
    def passes(self) -> bool:
        return self.right and self.minutes <= MINUTES


@dataclass
class Sitting:
    folder: Path
    operator: operators.Operator
    started: float
    attempts: list[Attempt] = field(default_factory=list)

    @classmethod
    def start(cls, folder: Path) -> "Sitting":
        if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
            raise ExamError(f"{folder} is in use. Name a new or empty folder.")
        sitting = cls(folder, random.choice(operators.ALL), time.time())
        folder.mkdir(parents=True, exist_ok=True)
        sitting.problem.write_text(sitting.operator.problem, encoding="utf-8")
        sitting.answer.write_text(operators.STARTER, encoding="utf-8")
        sitting._save()
        return sitting

    @classmethod
    def open(cls, folder: Path) -> "Sitting":
        file = folder / "exam.json"
        if not file.is_file():
            raise ExamError(f"{folder} holds no test. Begin one with `harness-min exam start`.")
        try:
            stored = json.loads(file.read_bytes())
            if stored["format"] != FORMAT:
                raise ValueError(f"its format is {stored['format']!r}, and this reads {FORMAT}")
            if (operator := operators.Operator(**stored["operator"])) not in operators.ALL:
                raise ValueError("its operator is unknown")
            attempts = [Attempt(**attempt) for attempt in stored["attempts"]]
            return cls(folder, operator, float(stored["started"]), attempts)
        except (ValueError, KeyError, TypeError) as error:
            raise ExamError(f"{file} cannot be read: {error}") from None

    @property
    def problem(self) -> Path:
        return self.folder / "model.py"

    @property
    def answer(self) -> Path:
        return self.folder / "model_new.py"

    @property
    def best(self) -> Attempt:
        """The attempt that counts: the fastest, or else the first, that was right in time."""
        if right := [attempt for attempt in self.attempts if attempt.right]:
            return max(right, key=lambda attempt: (attempt.passes, attempt.speed or 0))
        return self.attempts[-1]

    def grade(self, device: str = "auto") -> Verdict:
        """Judge the answer. What is not the learner's fault does not count as an attempt."""
        minutes = (time.time() - self.started) / 60

        from harness_min.backends import devices
        from harness_min.judge.api import bench, check

        chosen = devices.choose(device)
        judge = bench if chosen.type == "cuda" else check
        with tempfile.TemporaryDirectory() as scratch:
            problem, source = self.problem, self.operator.problem
            if not problem.is_file() or problem.read_bytes() != source.encode():
                problem = Path(scratch, "model.py")  # editing the question changes nothing
                problem.write_text(source, encoding="utf-8")
            verdict = judge(problem, self.answer, device=str(chosen))
        if verdict.status in ("pass", "fail"):
            share = None
            if verdict.passed and verdict.candidate_ms:
                share = speed.of_copy(verdict, speed.copy_gbs(chosen))
            self.attempts.append(Attempt(minutes, verdict.reason, verdict.passed, share))
            self._save()
        return verdict

    def _save(self) -> None:
        stored = {"format": FORMAT} | asdict(self)
        del stored["folder"]
        atomic.write(self.folder / "exam.json", json.dumps(stored, indent=1) + "\n")
