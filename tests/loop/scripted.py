"""Stand-ins that let the loop's logic be tested fast, and without a GPU. They import no torch.

The judge here measures nothing: a candidate states its own time, as `MS = 2.0`.
"""

import re

from harness_min import loop
from harness_min.judge.verdict import Timed, Verdict

REFERENCE_MS = 10.0
SPREAD = 0.01


def kernel(ms, more=""):
    return f"MS = {ms}\n{more}"


class ScriptedJudge(loop.Judge):
    """`REASON = "..."` in a file makes that its verdict. So does a time listed in `broken`."""

    def __init__(self, broken=(), during=None, name="Scripted GPU"):
        """With no `name` it stands for a CPU, and times nothing."""
        super().__init__()
        self.name = name
        self.broken, self.during, self.calls = broken, during, []

    def gpu(self):
        return self.name

    def run(self, problem, candidate, against, **options):
        verdict = Verdict("bench", "ok", "Right.", str(problem), str(candidate))
        verdict.device = self.name or "cpu"
        if candidate.parent.name == "000":  # the problem against itself
            return verdict, ""
        self.calls.append([self._ms(file) for file in (candidate, *(against or []))])
        if self.during:
            self.during()
        if reason := self._reason(candidate):
            verdict.reason, verdict.message = reason, candidate.read_text(errors="replace")
        elif against is None:
            return verdict, ""
        elif any(map(self._reason, against)):
            verdict.reason = "rival_failed"
        else:
            verdict.sides = [
                side(str(candidate), "candidate", self._ms(candidate)),
                *(side(str(file), "rival", self._ms(file)) for file in against),
                side("reference (eager)", "reference", REFERENCE_MS),
            ]
        return verdict, f"The profile of {self._ms(candidate)}" if verdict else ""

    def _ms(self, file):
        """It may stand in a file beside the candidate, time.cu."""
        text = b"".join(f.read_bytes() for f in (file, file.with_name("time.cu")) if f.exists())
        return float(found[1]) if (found := re.search(rb"MS = (\S+)", text)) else None

    def _reason(self, file):
        if found := re.search(rb'REASON = "(\w+)"', file.read_bytes()):
            return found[1].decode()
        return {None: "no_model", **dict.fromkeys(self.broken, "wrong_values")}.get(self._ms(file))


def side(name, role, ms, spread=SPREAD):
    speedup = REFERENCE_MS / ms
    intervals = [(value * (1 - spread), value * (1 + spread)) for value in (ms, speedup)]
    return Timed(name, role, ms, intervals[0], speedup, intervals[1], 100)


class Writer:
    """An agent that plays steps: a time, a source, None for no change, or (one of those, reply)."""

    def __init__(self, *steps, name="writer"):
        self.steps, self.prompts, self.found, self.__name__ = list(steps), [], [], name

    def __call__(self, prompt, folder):
        file, step = folder / "solution/model_new.py", self.steps[len(self.prompts)]
        self.prompts.append(prompt)
        self.found.append(file.read_text())
        source, reply = step if isinstance(step, tuple) else (step, "")
        if source is not None:
            file.write_text(source if isinstance(source, str) else kernel(source))
        return reply


def outcomes(holder):
    return [experiment.outcome for experiment in holder.experiments]


def contents(folder):
    return {
        file.relative_to(folder).as_posix(): file.read_bytes()
        for file in sorted(folder.rglob("*"))
        if file.is_file() and file.name not in (".lock", "report.html")
    }
