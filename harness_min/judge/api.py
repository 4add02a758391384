"""`check` and `bench`. Neither raises: whatever happens becomes a Verdict."""

import contextlib
import functools
import os
import secrets
import time
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from harness_min.backends import devices, internals
from harness_min.backends.errors import SetupError
from harness_min.judge import budget, capacity, cases, cpu_checks, files, memory, timing, trial
from harness_min.judge.answers import AnswerKey
from harness_min.judge.evidence import Evidence
from harness_min.judge.next_door import NextDoor
from harness_min.judge.problem import Problem
from harness_min.judge.progress import Progress
from harness_min.judge.provenance import Provenance
from harness_min.judge.request import (
    DEFAULT_TIMEOUT,
    Candidate,
    Request,
    display_name,
    read_candidate,
)
from harness_min.judge.sides import Sides, blaming
from harness_min.judge.verdict import Refusal, Verdict


def check(
    problem: str | os.PathLike[str],
    candidate: Candidate,
    *,
    device: str = "auto",
    timeout: float = DEFAULT_TIMEOUT,
    allow_library: bool = False,
    overrides: Mapping[str, Any] | None = None,
    seed: int | None = None,
    as_declared: bool = False,
) -> Verdict:
    """Decide whether a candidate computes what a problem's reference computes.

    problem        a KernelBench file, or the name of a problem in the library
    candidate      a file that defines ModelNew, which runs in a worker process; or a function,
                   module or class, which runs in this process and is marked as not isolated
    device         auto, cpu, cuda or cuda:N
    timeout        the seconds that a candidate file may take in all, building included; each trial
                   beyond what the problem declares gets as many again
    allow_library  accept a candidate that launches no kernel of its own
    overrides      new values for the problem's module-level sizes
    seed           repeats an earlier run; by default a new secret one is drawn
    as_declared    try no size or layout that the problem does not declare
    """
    options = (device, timeout, allow_library, dict(overrides or {}), _seed(seed), as_declared)
    return _judge(Request("check", problem, candidate, *options))


def bench(
    problem: str | os.PathLike[str],
    candidate: Candidate,
    *,
    mode: str = "quick",
    against: Sequence[Candidate] = (),
    torch_compile: bool = False,
    kernel_table: bool = False,
    device: str = "auto",
    timeout: float = DEFAULT_TIMEOUT,
    allow_library: bool = False,
    overrides: Mapping[str, Any] | None = None,
    seed: int | None = None,
    as_declared: bool = False,
) -> Verdict:
    """Check a candidate, then time it against the reference. Takes `check`'s options, and:

    mode           quick (100 calls a side) or full (1,000); fewer if the calls are long
    against        more candidates, verified and timed in the same interleaved rounds
    torch_compile  also time the reference under torch.compile
    kernel_table   list the candidate's kernels with their times, as full mode always does
    """
    options = (device, timeout, allow_library, dict(overrides or {}), _seed(seed), as_declared)
    rivals: list[Candidate] = [against] if isinstance(against, str | os.PathLike) else [*against]
    return _judge(
        Request("bench", problem, candidate, *options, mode, rivals, torch_compile, kernel_table)
    )


def _seed(wanted: int | None) -> int:
    return secrets.randbelow(2**48) if wanted is None else wanted


def _judge(request: Request, patient: bool = False, fitted: capacity.Fit | None = None) -> Verdict:
    """Gather evidence until there is no more, or something is refused. Then give the verdict."""
    started, evidence = time.monotonic(), Evidence(overrides=request.overrides)
    refusal = None
    try:
        with contextlib.closing(Progress()) as progress, files.recording(evidence.files):
            _examine(request, evidence, progress, patient, fitted)
    except capacity.WantsRealSize:
        return _judge(request, patient=True)
    except capacity.WantsSmaller as wish:
        return _judge(request, fitted=wish.smaller)
    except (Refusal, SetupError, torch.OutOfMemoryError, MemoryError, torch.AcceleratorError) as e:
        refusal = _as_refusal(e, request)
        memory.let_go(e)
    memory.give_back()
    evidence.files = request.other_files(evidence.files)
    return Verdict(
        command=request.command,
        reason=refusal.reason if refusal else "ok",
        message=str(refusal) if refusal else evidence.summary(),
        problem=display_name(request.problem),
        candidate=display_name(request.candidate),
        versions=devices.versions(),
        seed=request.seed,
        isolated=request.isolated,
        mismatch=refusal.mismatch if refusal else None,
        culprit=refusal.culprit if refusal else None,
        repeat=request.repeat(),
        seconds=round(time.monotonic() - started, 3),
        **vars(evidence),
    )


def _examine(
    request: Request,
    evidence: Evidence,
    progress: Progress,
    patient: bool,
    fitted: capacity.Fit | None,
) -> None:
    """Load the problem, start the sides, try every case, and time what passed."""
    internals.self_test()
    device = request.validate()
    evidence.device = devices.name(device)
    entrants = [(request.candidate, "candidate"), *((rival, "rival") for rival in request.against)]
    sources = [(display_name(each), role, read_candidate(each)) for each, role in entrants]
    problem = Problem(os.fspath(request.problem), request.overrides)
    fitted = fitted or capacity.fit(problem, device, patient)
    problem, evidence.shrunk = fitted.problem, fitted.shrunk
    evidence.overrides = problem.overrides
    evidence.not_tried += ["offsets past 2^31 (the real size has them)"] * fitted.long_offsets
    evidence.flops, evidence.bytes_moved = problem.flops, problem.bytes_moved
    if timed := request.command == "bench" and device.type == "cuda":
        sources.append(("reference (eager)", "reference", problem.script))
        sources += [("torch.compile", "compiled", problem.script)] * request.torch_compile

    launch_seconds = fitted.launch_seconds(request.timeout)
    with (
        Sides.start(sources, request, problem, device, evidence, progress, launch_seconds) as sides,
        cpu_checks.beside(device, request, problem, sources[0][2], evidence) as finish_cpu_checks,
    ):
        key = AnswerKey(problem, device, request.seed, evidence.warn)
        provenance = Provenance(request.allow_library, evidence)
        evidence.backward, habits = key.main.backward, key.main.habits
        plan = cases.plan(problem, request.seed, habits.calls if habits.state else 1)
        shapes = request.timed_shapes(problem)
        timed_cases = budget.timed_cases(shapes, problem, device, request.seed, evidence)
        plan = budget.affordable(plan + timed_cases, problem, device, evidence)
        run = functools.partial(
            trial.run, key=key, sides=sides, provenance=provenance, evidence=evidence
        )
        with fitted.excusing(request.as_declared):
            for case in plan[: cases.BASIC]:
                run(case)
        with blaming(sides.candidate):
            provenance.require_kernel(key.main)
        key.warn_if_weak()
        for case in plan[cases.BASIC :]:
            if case.declared:
                run(case)
        next_door = NextDoor(request, sources[0][2], key, sides, evidence, run)
        next_door.run([case for case in timed_cases if case in plan])
        finish_cpu_checks()

        if timed:
            timing.run(request, shapes, key, sides, evidence)
            next_door.time_backward(shapes)
        elif request.command == "bench":
            message = f"{evidence.summary()} Nothing was timed: that needs a GPU."
            raise Refusal("needs_gpu", message)
        wants_table = provenance.uses_library or request.kernel_table or request.mode == "full"
        if device.type == "cuda" and wants_table:
            evidence.add_table(timing.kernel_table(request, key, sides))


def _as_refusal(error: BaseException, request: Request) -> Refusal:
    """The result holds no traceback, which would keep the run's tensors in memory."""
    if isinstance(error, Refusal):
        return Refusal(error.reason, str(error), error.mismatch, error.culprit)
    if isinstance(error, SetupError):
        return Refusal(error.reason, str(error))
    if isinstance(error, torch.AcceleratorError):  # a worker's would have come as a Refusal
        return Refusal(
            "broken_problem" if request.isolated else "crash",
            f"{str(error).splitlines()[0]}, in the judge's own process, which must now be "
            "restarted. If the reference asserts a range of inputs, declare input_domain.",
        )
    advice = "Out of memory; shrink the problem with --set."
    return Refusal("out_of_memory", f"{advice} {str(error)[:200]}")
