"""Turn a mask of wrong elements into a refusal that teaches."""

import math

import torch

from harness_min.backends.tensors import CHUNK
from harness_min.judge.cases import Case
from harness_min.judge.compare import Expected
from harness_min.judge.values import FAR_MEAN, MINUS_INFINITY
from harness_min.judge.verdict import Mismatch, Refusal
from harness_min.judge.worker.guards import is_poison

_PICTURE = (24, 96)
_SAMPLE = 2**16


def explain(
    output: int, expected: Expected, actual: torch.Tensor, wrong: torch.Tensor, case: Case
) -> Refusal:
    actual = actual.reshape(-1)
    count = int(wrong.count_nonzero())
    positions = _first_positions(wrong)
    first = positions[:1]
    index = tuple(int(i) for i in torch.unravel_index(first[0].cpu(), expected.shape))
    reason, cause = _diagnose(expected, actual, wrong, positions, count, case)
    mismatch = Mismatch(
        output=output,
        shape=expected.shape,
        count=count,
        total=len(wrong),
        first_index=index,
        expected=_number(expected.truth[first]),
        actual=_number(actual[first]),
        bound=expected.bound(first).item(),
        likely_cause=cause,
        picture=_picture(wrong, expected.shape),
    )
    allowed = "" if expected.exact else f" (allowed error {mismatch.bound:.2g})"
    message = (
        f"{count:,} of {len(wrong):,} elements of output {output} are wrong. The first is at "
        f"{list(index)}: expected {mismatch.expected}, got {mismatch.actual}{allowed}."
    )
    if len(wrong) == 1:
        message = f"Output {output} is {mismatch.actual}; expected {mismatch.expected}{allowed}."
    return Refusal(reason, message, mismatch)


def _diagnose(
    expected: Expected,
    actual: torch.Tensor,
    wrong: torch.Tensor,
    positions: torch.Tensor,
    count: int,
    case: Case,
) -> tuple[str, str]:
    ours, truth = actual[positions].double(), expected.truth[positions].double()
    edge = _edge(wrong, expected.shape, count)
    kind = "" if case.hint else case.draw.kind  # a case with a hint is not about its values
    if is_poison(actual[positions]).all():
        return "unwritten_output", (
            f"nothing wrote these elements{edge}. Check that the grid covers the whole output "
            "(round up, not down), and that the mask lets every valid element through. A "
            "kernel that adds to its output needs torch.zeros, not torch.empty."
        )
    if case.hint and (case.arrange or case.draw.kind in (FAR_MEAN, MINUS_INFINITY)):
        return "wrong_values", case.hint
    if not truth.isfinite().any():
        return "wrong_values", "the answer is NaN or infinite here, and no finite value stands in."
    if not ours.isfinite().all():
        if kind in ("large", "negative", "outliers"):
            return "wrong_values", (
                "overflow or underflow. exp(x) is infinite in fp32 above 88 and zero below -104. "
                "Rearrange the formula to avoid inf/inf and 0/0; in a softmax, subtract the "
                "maximum first."
            )
        return "wrong_values", (
            f"NaN or infinity{edge}. Look for 0/0, or for a read of memory that nothing wrote or "
            "that lies outside an input; the judge fills both with NaN."
        )
    if not ours.any():
        return "wrong_values", f"these elements are zero{edge}: never computed, or masked out."
    ratio = ours / truth
    # Rounding never leaves one exact factor, as dividing by n instead of n - 1 does.
    scattered = count >= 8 and not (expected.precision == "fp32" and ratio.std() < 2**-21)
    if not expected.exact and not edge and scattered and kind in ("given", "signed"):
        if narrower := _narrower_type(expected, actual, ours, truth):
            return "low_precision", narrower
    if (
        len(ratio) > 4
        and ratio.std() < 0.01 * ratio.mean().abs()
        and abs(ratio.mean() - 1) > 4 * ratio.std()
    ):
        return "wrong_values", (
            f"they are all about {ratio.mean():.5g} times the answer{edge}. Check a scale factor "
            "or a divisor; a long sum in one accumulator also drifts."
        )
    if edge and 2 * count <= len(wrong):  # a partial tile is smaller than the whole ones before it
        return "wrong_values", f"a boundary is mishandled{edge}. Check the last, partial tile."
    return "wrong_values", case.hint or {
        "signed": "it is right only on inputs like the problem's own. torch.rand gives 0 to 1; "
        "these are negative too, and larger.",
        "small": "it is right only for inputs of ordinary size. Check where the epsilon goes.",
        "outliers": "it is right only without outliers. Is a value clamped, or a sum estimated?",
        "large": "it is right only for inputs of ordinary size. Is a value clamped or saturated?",
        "negative": "it fails when every value is negative. Does a maximum start at 0?",
    }.get(kind, "the formula or the indexing. Try a tiny size with --set, and compare by eye.")


def _narrower_type(
    expected: Expected, actual: torch.Tensor, ours: torch.Tensor, truth: torch.Tensor
) -> str | None:
    """Recognise errors that are small, as rounding to fewer bits leaves."""
    error = (ours - truth).abs() / (truth.abs() + expected.scale)
    if error.max() > max(2**-6, 8 * expected.tolerance) or expected.tolerance > 2**-4:
        return None
    if expected.precision not in ("fp32", "fp64"):
        # In 16 bits, a factor that is a few per cent off looks no different from rounding.
        return (
            "too much rounding. Accumulate in fp32, and round once, at the end. If you already "
            "do, look for a missing factor near 1, such as an online softmax's rescaling."
        )
    for dtype, name in ((torch.bfloat16, "bf16"), (torch.float16, "fp16"), (torch.float32, "fp32")):
        values = actual[:_SAMPLE]
        if dtype != expected.dtype and torch.equal(values.to(dtype).to(values.dtype), values):
            return f"the result was rounded to {name}, but the problem is {expected.precision}."
    return (
        "the errors are small, as TF32, fp16 inputs or an approximate formula would leave. "
        'On fp32, tl.dot uses TF32 unless you pass input_precision="ieee".'
    )


def _edge(wrong: torch.Tensor, shape: tuple[int, ...], count: int) -> str:
    """Describe the wrong elements' place, if they all lie at one end."""
    if count == len(wrong):
        return ""
    if len(shape) > 1:
        columns = wrong.view(-1, shape[-1]).any(0)
        first = int(columns.byte().argmax())
        if (
            2 * first >= shape[-1]
            and count >= (shape[-1] - first) * (len(wrong) // shape[-1]) / 2 > 1
        ):
            return f" (all in the last {shape[-1] - first:,} of {shape[-1]:,} columns)"
    if wrong[-count:].all():
        return f" (exactly the last {count:,})"
    return ""


def _first_positions(wrong: torch.Tensor) -> torch.Tensor:
    start = next(i for i in range(0, len(wrong), CHUNK) if wrong[i : i + CHUNK].any())
    return wrong[start : start + CHUNK].nonzero()[:_SAMPLE, 0] + start


def _number(x: torch.Tensor) -> str:
    return f"{x.item():.7g}" if x.is_floating_point() else str(x.item())


def _picture(wrong: torch.Tensor, shape: tuple[int, ...]) -> list[list[float]]:
    if len(wrong) < 2:
        return []
    grid = wrong.view(-1, shape[-1])
    height, width = (math.ceil(n / most) for n, most in zip(grid.shape, _PICTURE, strict=True))
    picture = []
    for band in grid.split(height):
        counts = sum(rows.sum(0) for rows in band.split(max(1, CHUNK // shape[-1])))
        shares = torch.as_tensor(counts) / len(band)
        picture.append(torch.stack([cell.mean() for cell in shares.split(width)]).tolist())
    return picture
