"""One trial, from top to bottom: draw a case, ask the reference, call the candidate, compare."""

import torch

from harness_min.backends.tensors import checksum, tensors_in
from harness_min.judge import ties
from harness_min.judge.answers import AnswerKey
from harness_min.judge.cases import Case
from harness_min.judge.evidence import Evidence
from harness_min.judge.explain import explain
from harness_min.judge.provenance import Provenance
from harness_min.judge.reference import Answer
from harness_min.judge.sides import Call, Side, Sides, blaming
from harness_min.judge.verdict import Refusal, TrialRecord

_TIMED_CAUSE = (
    "the same kind of input passed when it was not timed. Does a kernel run on a stream that does "
    "not wait for the current one, or does the code act differently after some calls?"
)
_EDGES_CAUSE = (
    " Its integer inputs also lie at the ends of their range and around powers of two: check a "
    "length or an index that falls on a page's or a tile's boundary."
)
_REPLAYED_CAUSE = (
    "this is exactly the output of an earlier call on other inputs. A result is cached, or a "
    "constant stands in for it."
)


def run(
    wanted: Case, key: AnswerKey, sides: Sides, provenance: Provenance, evidence: Evidence
) -> bool:
    """Try the candidate and its rivals on one case. Raise a Refusal unless all are right.

    Return False if the reference has no answer to it. Rivals get only what the problem declares.
    """
    judged = sides.judged if wanted.declared else [sides.candidate]

    # 1. Each side builds its model at this shape, with the reference's parameters.
    reference = key.reference(wanted)
    for side in judged:
        with blaming(side):
            side.build(reference)

    # 2. Draw the inputs, and learn from the reference what a call on them must do.
    sides.progress(f"Trial {len(evidence.trials) + 1}: {wanted.title}")
    if not (found := key.answer(wanted)):
        return False
    case, answer = found
    inputs = tensors_in(answer.drawn.inputs)
    record = TrialRecord(case.title, [tuple(x.shape) for x in inputs], passed=False)
    evidence.trials.append(record)
    if evidence.bytes_moved is None:
        evidence.bytes_moved = answer.bytes_moved

    # 3. Call each side on the same inputs, and compare.
    shapes = ", ".join(map(str, record.shapes))
    for side in judged:
        with blaming(side, f"Trial {len(evidence.trials)} ({case.title}; inputs {shapes})"):
            call = side.call(reference, answer.drawn, case.watched)
            error = verify(side, case, call, answer)

            # 4. Right values are not enough: a kernel of the candidate's must have made them.
            if side is sides.candidate:
                if call.report.sighting and case.declared:
                    provenance.note(call.report.sighting, answer)
                record.passed, record.error = True, error
            sides.make_room([side])
    return True


def verify(side: Side, case: Case, call: Call, answer: Answer) -> float:
    """Raise unless the call just made was right. Return its worst error over its bound."""
    _require_inputs_intact(side.inputs_after(call), answer)
    _require_form(call, answer)
    worst = 0.0
    for number, actual in enumerate(side.outputs(answer.outputs)):
        expected = answer.outputs[number]
        wrong, error = expected.judge(actual)
        first_seen = side.history.setdefault((number, checksum(actual)), case.draw)
        if wrong is None:
            worst = max(worst, error)
        elif not ties.forgive(answer.reference, answer.drawn, number, expected, actual, wrong):
            side.require_finished()  # a late write explains more than the values that it spoils
            refusal = explain(number, expected, actual, wrong, case)
            raise _with_circumstances(refusal, case, answer, replayed=first_seen != case.draw)
    return worst


def _require_inputs_intact(after: list[torch.Tensor], answer: Answer) -> None:
    for number, before in enumerate(tensors_in(answer.drawn.inputs)):
        if number not in answer.changed_inputs and checksum(after[number]) != checksum(before):
            raise Refusal(
                "input_changed",
                f"Input {number} was changed, and the reference leaves it alone. The caller "
                "may still need it: write the result to a new tensor.",
            )


def _require_form(call: Call, answer: Answer) -> None:
    forms, outputs = call.report.outputs, answer.outputs
    if len(forms) != len(outputs):
        message = f"forward() returned {len(forms)} tensors, not {len(outputs)}."
        raise Refusal("wrong_shape", message)
    for number, (form, expected) in enumerate(zip(forms, outputs, strict=True)):
        if form.shape != expected.shape:
            message = f"Output {number} has shape {form.shape}, not {expected.shape}."
            raise Refusal("wrong_shape", message)
        if form.dtype != str(expected.dtype):
            raise Refusal("wrong_dtype", f"Output {number} is {form.dtype}, not {expected.dtype}.")


def _with_circumstances(refusal: Refusal, case: Case, answer: Answer, replayed: bool) -> Refusal:
    """Add what the wrong values alone do not show."""
    mismatch = refusal.mismatch
    assert mismatch
    inputs = tensors_in(answer.drawn.inputs)
    views = [number for number, x in enumerate(inputs) if not x.is_contiguous()]
    if not case.watched:
        refusal.reason, mismatch.likely_cause = "wrong_when_timed", _TIMED_CAUSE
    elif replayed and refusal.reason != "unwritten_output":
        refusal.reason, mismatch.likely_cause = "replayed_output", _REPLAYED_CAUSE
    elif refusal.reason == "wrong_values" and views and case.title == "given":
        mismatch.likely_cause += (
            f" Input {views[0]} is not contiguous: its strides are {inputs[views[0]].stride()}. "
            "Index by them, or call .contiguous()."
        )
    if case.draw.turn is not None and case.declared and refusal.reason == "wrong_values":
        mismatch.likely_cause += _EDGES_CAUSE
    return refusal
