"""Did a kernel of the candidate's do the work? This weighs what worker/watch.py saw."""

from collections import Counter

from harness_min.judge.evidence import Evidence
from harness_min.judge.problem import Problem
from harness_min.judge.reference import Answer
from harness_min.judge.verdict import Refusal
from harness_min.judge.worker.watch import Sighting

ALLOW_ADVICE = "Pass --allow-library if that is what you mean to measure."


class Provenance:
    def __init__(self, allow_library: bool, evidence: Evidence) -> None:
        self._allow_library, self._evidence = allow_library, evidence
        self._seen: list[Sighting] = []
        self._compared = False  # whether any output had an element

    @property
    def uses_library(self) -> bool:
        return any(seen.library for seen in self._seen)

    def note(self, seen: Sighting, answer: Answer) -> None:
        """Take in one call. Refuse at once if torch made its result and no kernel ran."""
        self._seen.append(seen)
        self._compared |= any(output.truth.numel() for output in answer.expected.values())
        self._evidence.kernels = list(dict.fromkeys([*self._evidence.kernels, *seen.kernels]))
        if not self._allow_library and seen.origin == "library" and not seen.launched:
            why = seen.swallowed or ALLOW_ADVICE
            raise Refusal("no_kernel", f"No custom kernel ran; torch computed the result. {why}")

    def require_kernel(self, problem: Problem) -> None:
        """One trial can mislead, as when a ReLU after a library call meets no negative value."""
        origins = Counter(seen.origin for seen in self._seen)
        if self._allow_library:
            return
        if not self._compared:
            raise problem.broken("has only empty outputs at this size, so no kernel can be judged.")
        if 0 < origins["kernel"] >= origins["library"] / 2:
            return
        why = next((seen.swallowed for seen in self._seen if seen.swallowed), ALLOW_ADVICE)
        if any(seen.launched for seen in self._seen):
            raise Refusal(
                "unused_kernel",
                "A custom kernel ran, but the result is torch's: the kernel's work is thrown "
                f"away, or it only copies. {why}",
            )
        raise Refusal("no_kernel", f"No custom kernel ran. {why}")
