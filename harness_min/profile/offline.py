"""`build`: compile a candidate's kernels for chosen GPUs, with no GPU."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from harness_min import languages
from harness_min.backends import devices, stand_in
from harness_min.backends.errors import SetupError, causes
from harness_min.backends.tensors import tensors_in
from harness_min.isolation import timeouts
from harness_min.judge import capacity, pool, request
from harness_min.judge.inputs import Draw
from harness_min.judge.invoke import DrawnCase, invoke, outputs_of
from harness_min.judge.problem import Problem, construct
from harness_min.judge.progress import Progress
from harness_min.judge.script import Script
from harness_min.judge.verdict import Refusal
from harness_min.languages.builds import DEFAULT_TARGETS, TARGETS, KernelBuild
from harness_min.profile.offline_report import Builds


def build(
    problem: str | os.PathLike[str],
    candidate: str | os.PathLike[str],
    *,
    targets: Sequence[str] = DEFAULT_TARGETS,
    timeout: float = request.DEFAULT_TIMEOUT,
    overrides: Mapping[str, Any] | None = None,
) -> Builds:
    """Build every kernel that a candidate file launches. Like `check`, this does not raise.

    problem    a KernelBench file, or a library problem's name; its inputs specialise the kernels
    targets    NVIDIA architectures from sm_75 to sm_121, or gfx942, which takes no CUDA C++
    timeout    the seconds that the candidate and the compilers may take in all
    overrides  new values for the problem's module-level sizes
    """
    chosen = [targets] if isinstance(targets, str) else list(dict.fromkeys(targets))
    report = Builds(
        request.display_name(problem), request.display_name(candidate), chosen, devices.versions()
    )
    report.overrides = dict(overrides or {})
    try:
        _validate(problem, candidate, chosen, timeout)
        _build(
            Problem(os.fspath(problem), overrides),
            request.read_candidate(candidate),
            timeout,
            report,
        )
        report.conclude()
    except (Refusal, SetupError) as refusal:
        report.reason, report.message = refusal.reason, str(refusal)
    return report


def _validate(problem: object, candidate: object, targets: list[str], timeout: float) -> None:
    if not all(isinstance(file, str | os.PathLike) for file in (problem, candidate)):
        raise Refusal("usage", "build takes two files: a problem, and a candidate.")
    if not targets or any(target not in TARGETS for target in targets):
        known = ", ".join(TARGETS)
        raise Refusal("usage", f"The targets are any of {known}, not {targets}.")
    try:
        timeouts.validate(timeout)
    except ValueError as error:
        raise Refusal("usage", str(error)) from None


def _build(problem: Problem, candidate: Script, timeout: float, report: Builds) -> None:
    """First on tensors that have shapes and no data, so that the real size costs nothing."""
    builds = _ask(problem, candidate, "meta", report.targets, timeout)
    if builds is None:
        problem = capacity.fit(problem, torch.device("cpu")).problem
        report.overrides, report.needed_values = problem.overrides, True
        builds = _ask(problem, candidate, "cpu", report.targets, timeout)
    report.builds = builds or []


def _ask(
    problem: Problem, candidate: Script, home: str, targets: list[str], timeout: float
) -> list[KernelBuild] | None:
    with contextlib.closing(Progress()) as progress:
        progress(f"Building for {', '.join(targets)}")
        worker = pool.Worker(_Builder, candidate, torch.device("cpu"), timeout, progress)
        with contextlib.closing(worker):
            sizes = (problem.script, problem.overrides)
            return worker.call(_Builder.record, candidate, *sizes, home, targets)


class _Builder:
    """This runs in a worker."""

    def record(
        self,
        candidate: Script,
        script: Script,
        overrides: dict[str, Any],
        home: str,
        targets: list[str],
    ) -> list[KernelBuild] | None:
        """Return None if the run stopped because its tensors have no values."""
        device, problem = torch.device(home), Problem(script, overrides)
        stand_in.install(device)
        witness = _WitnessToMissingValues()
        try:
            with witness, languages.record_builds(targets, home == "cpu") as recorder:
                inputs = Draw("given", seed=0).inputs(problem, device)
                model = construct(candidate.model(), problem.init_inputs(0), 0, device)
                invoke(model, _case(problem, model, inputs, device))
        except Exception as error:
            if any(cause is witness.error for cause in causes(error)):
                return None
            raise
        return list(recorder.builds.values())


def _case(problem: Problem, model: Any, inputs: list[Any], device: torch.device) -> DrawnCase:
    """Go backward too where the problem does, or those kernels would never be launched."""
    case, tensors = DrawnCase(inputs, device), tensors_in(inputs)
    if not any(x.requires_grad for x in tensors):
        if not problem.backward:
            return case
        for x in tensors:
            x.requires_grad_(x.is_floating_point())
    return replace(case, upstream=[torch.ones_like(y) for y in outputs_of(invoke(model, case))])


class _WitnessToMissingValues(TorchFunctionMode):
    """Keeps the last error that torch raised on a tensor without data, as `.item()` does.

    It may be a plain mistake too. That one shows again on real tensors.
    """

    error: Exception | None = None

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        try:
            return func(*args, **kwargs or {})
        except Exception as error:
            if any(x.is_meta for x in tensors_in([args, kwargs])):
                self.error = error
            raise
