"""The promotion rule: from a verdict to an outcome."""

from harness_min.judge.verdict import Timed, Verdict
from harness_min.loop.store.experiment import Experiment
from harness_min.loop.store.solution import same_code

# Of many shapes whose code did not change, one will now and then have intervals that just miss
# each other. To refuse a gain, a shape must also lose this much.
_CLEAR_LOSS = 0.02


def compare(candidate: Timed, best: Timed) -> tuple[str, float, float]:
    """Return the outcome, the gain, and the noise, for two sides of one run.

    The noise is the gain at which the two 95% intervals would just touch.
    """
    gain = best.ms / candidate.ms - 1
    noise = (best.ms / best.ms_interval[0]) * (candidate.ms_interval[1] / candidate.ms) - 1
    if candidate.ms_interval[1] < best.ms_interval[0]:
        return "promoted", gain, noise
    return (
        "slower" if candidate.ms_interval[0] > best.ms_interval[1] else "within_noise",
        gain,
        noise,
    )


def decide(
    e: Experiment, verdict: Verdict, best: Experiment | None, climb: bool, timed: bool
) -> None:
    """Fill in an experiment's outcome, its reason and its figures.

    `timed` says whether the best has ever been timed. If not, the user's later kernel replaces it.
    """
    e.verdict, e.parent = verdict, best.number if best else None
    rival = f"experiment {best.number}" if best else "the reference"
    role = "rival" if best else "reference"
    ours, theirs = verdict.side("candidate"), verdict.side(role)
    if not verdict.passed:
        e.outcome = "failed" if verdict.status == "fail" else "not_judged"
        e.reason = verdict.message
    elif best and same_code(e.candidate, best.candidate):
        e.outcome, e.reason = "unchanged", f"The code is that of {rival}, and it is still right."
    elif ours is None or theirs is None:
        e.outcome, e.reason = "correct", "It is right. Nothing was timed: that needs a GPU."
        if best and (e.round or timed):
            e.outcome, e.reason = "untimed", f"{e.reason} So it does not replace {rival}."
        elif best:
            e.reason += f" As your latest right kernel, it replaces {rival}."
    else:
        e.outcome, e.gain, e.noise = compare(ours, theirs)
        e.reason = (
            f"It takes {ours.ms:.4g} ms, and {rival} {theirs.ms:.4g} ms in the same run: a gain of "
            f"{e.gain:+.1%}, where the noise is {e.noise:.1%}."
        )
        if verdict.shapes:
            e.reason += f" The times are geometric means over {len(verdict.shapes)} shapes."
        if losses := _losses(verdict, role):
            e.outcome = "slower"
            e.reason += f" It is clearly slower at {'; '.join(losses)}."
        if climb and not best and not e.promoted:
            e.outcome = "baseline"
            e.reason += " As the first right kernel, it is now the one to beat."


def wrong(verdict: Verdict | None) -> bool:
    """A timeout may be the limit's fault or the machine's, so it proves nothing about the code."""
    return verdict is not None and verdict.status == "fail" and verdict.reason != "timeout"


def _losses(verdict: Verdict, rival: str) -> list[str]:
    """Describe the timed shapes at which the candidate is clearly slower."""
    losses = []
    for shape in verdict.shapes:
        sides = {side.role: side for side in shape.sides}
        outcome, gain, _ = compare(sides["candidate"], sides[rival])
        if outcome == "slower" and gain < -_CLEAR_LOSS:
            sizes = ", ".join(f"{name}={value}" for name, value in shape.sizes.items())
            losses.append(f"{sizes or 'the declared sizes'} ({gain:+.1%})")
    return losses
