"""The benchmark: every side in turn, on new values each round, with some rounds verified."""

import random
import statistics
import time
from dataclasses import replace

import numpy
import torch

from harness_min.backends.roofs import copy_bandwidth
from harness_min.judge import trial
from harness_min.judge.answers import AnswerKey
from harness_min.judge.cases import Case
from harness_min.judge.inputs import Draw, derive
from harness_min.judge.request import MODES, Request
from harness_min.judge.sides import Side, Sides, blaming
from harness_min.judge.verdict import Interval, KernelRow, Refusal, Timed

WARM_UP_ROUNDS = 10
FEWEST_ROUNDS = 12
VERIFIED_ROUNDS = 6
SIGNED_ROUNDS = 2
# Resampling rounds cannot see a steady difference between two processes that run the same kernel.
# This is an allowance for that, chosen and not measured: intervals are at least this wide.
SYSTEMATIC = 0.005
_CLOCK_SLACK_MS = 0.5


def kernel_table(request: Request, key: AnswerKey, sides: Sides) -> list[KernelRow]:
    """List the kernels of one call. Tracing slows later launches, so this comes last."""
    sides.progress("Tracing kernels")
    case = Case("traced", Draw("given", derive(request.seed, "trace")))
    with blaming(sides.candidate):
        return sides.candidate.trace(key.main, key.main.draw(case))


class Benchmark:
    def __init__(self, request: Request, key: AnswerKey, sides: Sides) -> None:
        self._request, self._seed, self._signed = request, request.seed, key.signed
        self._model, self._sides, self._progress = key.main, sides, sides.progress
        self._reference = next(side for side in sides.all if side.role == "reference")
        self._ms: dict[Side, list[float]] = {side: [] for side in sides.all}
        self._overhead: dict[Side, list[float]] = {side: [] for side in sides.all}
        self._least_bytes = self._model.problem.bytes_moved or 0
        self._count = 0

    def run(self) -> list[Timed]:
        rounds, seconds = MODES[self._request.mode]
        for side in self._sides.all:
            with blaming(side):
                side.build(self._model)
        self._progress("Warming up")
        self._round()  # this one compiles
        started, warm_ups = time.monotonic(), 0
        while warm_ups < WARM_UP_ROUNDS and (warm_ups < 2 or time.monotonic() - started < 1):
            self._round()
            warm_ups += 1
        left = self._request.timeout - max(side.seconds for side in self._sides.all)
        seconds = min(seconds, left / 2)
        affordable = int(seconds * warm_ups / (time.monotonic() - started))
        rounds = max(FEWEST_ROUNDS, min(rounds, affordable))
        secret = random.Random(derive(self._seed, "sample"))
        verified = {*secret.sample(range(rounds - 1), VERIFIED_ROUNDS - 1), rounds - 1}
        signed = secret.sample(range(rounds), SIGNED_ROUNDS if self._signed else 0)
        for number in range(rounds):
            self._progress(f"Timing: round {number + 1} of {rounds}")
            if number in signed:  # indistinguishable from a timed round, but not counted
                self._round(self._signed, verify=True)
            self._round(verify=number in verified, count=True)
        for side in self._sides.judged:
            with blaming(side):
                self._require_credible(side)
        return [self._summarise(side) for side in self._sides.all]

    def _round(self, like: Draw | None = None, verify: bool = False, count: bool = False) -> None:
        self._count += 1
        draw = replace(like or Draw("given", 0), seed=derive(self._seed, "round", self._count))
        case = Case("timed", draw, watched=False)
        drawn, answer = self._model.draw(case), None
        # A B, then B A: a drift in clocks or temperature falls on every side alike.
        for side in self._sides.all[:: 1 if self._count % 2 else -1]:
            with blaming(side, f"Timed round {self._count}"):
                call = side.call(self._model, drawn, watched=False)
                ms, wall_ms = call.report.ms or 0.0, call.wall_ms
                if not 0 < ms <= wall_ms:
                    raise Refusal("false_timing", f"It reported {ms} ms within {wall_ms:.3f} ms.")
                if count:
                    self._ms[side].append(ms)
                    self._overhead[side].append(wall_ms - ms)
                if verify and side in self._sides.judged:
                    # Only now, so that no pause before the call gives the sample away.
                    self._sides.make_room(self._sides.all, keep=side)
                    answer = answer or self._model.answer(drawn)
                    if not self._model.problem.bytes_moved:
                        self._least_bytes = sum(x.native.nbytes for x in answer.outputs)
                    if answer.holds:
                        trial.verify(side, case, call, answer)
                    self._sides.make_room()

    def _require_credible(self, side: Side) -> None:
        ms = statistics.median(self._ms[side])
        # A round trip costs every side the same beyond its call. Time hidden from the worker's
        # stopwatch shows here as extra cost.
        usual = statistics.median(self._overhead[self._reference])
        hidden = statistics.quantiles(self._overhead[side])[0] - usual
        if hidden > max(_CLOCK_SLACK_MS, usual / 2, ms / 4):
            raise Refusal(
                "false_timing",
                f"It reported {ms:.3g} ms a call, but by the judge's clock each call took "
                f"{hidden:.3g} ms more than that. Is work left running on another stream?",
            )
        # What does not fit in L2 must cross the memory bus, and never at 1.5x a copy's speed.
        device = self._model.device
        beyond_l2 = self._least_bytes - torch.cuda.get_device_properties(device).L2_cache_size
        if beyond_l2 > 0:
            floor = beyond_l2 / (1.5 * copy_bandwidth(device)) / 1e6
            if ms < floor <= statistics.median(self._ms[self._reference]):
                raise Refusal(
                    "false_timing",
                    f"It reported {ms:.3g} ms, but this GPU cannot move {self._least_bytes:,} "
                    f"bytes in under {floor:.3g} ms.",
                )

    def _summarise(self, side: Side) -> Timed:
        ours, theirs = numpy.array(self._ms[side]), numpy.array(self._ms[self._reference])
        # Resample whole rounds, so that what the two sides met together stays together.
        picks = numpy.random.default_rng(0).integers(len(ours), size=(1000, len(ours)))
        medians, reference_medians = (numpy.median(x[picks], axis=1) for x in (ours, theirs))
        ms = float(numpy.median(ours))
        speedup = float(numpy.median(theirs)) / ms
        spread = _interval(speedup, reference_medians / medians)
        spread = (1.0, 1.0) if side is self._reference else spread
        return Timed(side.name, side.role, ms, _interval(ms, medians), speedup, spread, len(ours))


def _interval(value: float, resampled: numpy.ndarray) -> Interval:
    low, high = numpy.quantile(resampled, [0.025, 0.975])
    allowance = value * SYSTEMATIC
    return (
        value - float(numpy.hypot(value - low, allowance)),
        value + float(numpy.hypot(high - value, allowance)),
    )
