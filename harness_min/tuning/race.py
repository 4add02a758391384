"""Time several candidates together, and go on without those that the judge refuses."""

from collections.abc import Sequence
from typing import Any

from harness_min.judge.api import bench
from harness_min.judge.request import Candidate, display_name
from harness_min.judge.verdict import Culprit, Verdict

COMPILED = "torch.compile"


def race(
    problem: str, candidates: Sequence[Candidate], torch_compile: bool = False, **options: Any
) -> tuple[Verdict, dict[str, Culprit]]:
    """Return the last run's verdict, and why each side that was dropped was, by its name.

    The verdict is no pass if every candidate was dropped, or if the fault was no side's.
    """
    left = {display_name(candidate): candidate for candidate in candidates}
    dropped: dict[str, Culprit] = {}
    while True:
        first, *others = left.values()
        compiled = torch_compile and COMPILED not in dropped
        verdict = bench(problem, first, against=others, torch_compile=compiled, **options)
        culprit = verdict.culprit
        if not culprit or culprit.name not in (*left, COMPILED):
            return verdict, dropped
        dropped[culprit.name] = culprit
        left.pop(culprit.name, None)
        if not left:
            return verdict, dropped
