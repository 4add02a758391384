"""Did a kernel of the candidate's do the work? This weighs what worker/watch.py saw."""

from collections import Counter

from harness_min.judge.cases import Case
from harness_min.judge.dynamo import uncompiled
from harness_min.judge.evidence import Evidence
from harness_min.judge.inputs import Draw
from harness_min.judge.reference import Answer, Reference
from harness_min.judge.verdict import Refusal
from harness_min.judge.worker.arithmetic import Meter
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

    def require_kernel(self, reference: Reference) -> None:
        """One trial can mislead, as when a ReLU after a library call meets no negative value."""
        origins = Counter(seen.origin for seen in self._seen)
        if self._allow_library:
            return
        if not self._compared:
            why = "has only empty outputs at this size, so no kernel can be judged."
            raise reference.problem.broken(why)
        if 0 < origins["kernel"] >= origins["library"] / 2:
            self._refuse_token(reference)
            return
        why = next((seen.swallowed for seen in self._seen if seen.swallowed), ALLOW_ADVICE)
        if any(seen.launched for seen in self._seen):
            raise Refusal(
                "unused_kernel",
                "A custom kernel ran, but the result is torch's: the kernel's work is thrown "
                f"away, or it only copies. {why}",
            )
        raise Refusal("no_kernel", f"No custom kernel ran. {why}")

    def _refuse_token(self, reference: Reference) -> None:
        """A kernel after torch is fine, as an activation after a convolution is, if it takes over
        some of the reference's work. The trial with the least counts: a first call may prepare."""
        if reference.backward or not (work := min(seen.work_before for seen in self._seen)):
            return
        question = reference.draw(Case("", Draw("given", reference.seed)))
        with uncompiled(), Meter() as meter:
            reference.native(question)
        if work >= meter.work > 0:
            raise Refusal(
                "token_kernel",
                "Before the kernel runs, torch computes as much as the whole reference does, and "
                f"the kernel only finishes its result. Move that work into it. {ALLOW_ADVICE}",
            )
