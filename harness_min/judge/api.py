"""`check` and `bench`. Neither raises: whatever happens becomes a Verdict."""

import contextlib
import math
import os
import secrets
import shlex
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from harness_min import kernels
from harness_min.backends import devices, internals
from harness_min.backends.errors import SetupError
from harness_min.judge import capacity
from harness_min.judge.problem import Problem
from harness_min.judge.progress import Progress
from harness_min.judge.reference import Reference
from harness_min.judge.script import Script
from harness_min.judge.session import Case, Session, blaming
from harness_min.judge.side import Local, Remote, Side
from harness_min.judge.timing import MODES, Benchmark
from harness_min.judge.trials import Trial, derive
from harness_min.judge.verdict import Refusal, Verdict
from harness_min.judge.verify import Verifier

Candidate = str | os.PathLike[str] | Script | Callable[..., Any]
DEFAULT_TIMEOUT = 300.0


def check(
    problem: str | os.PathLike[str],
    candidate: Candidate,
    *,
    device: str = "auto",
    timeout: float = DEFAULT_TIMEOUT,
    allow_library: bool = False,
    overrides: Mapping[str, Any] | None = None,
    seed: int | None = None,
) -> Verdict:
    """Decide whether a candidate computes what a problem's reference computes.

    problem        a KernelBench file, or the name of a problem in the library
    candidate      a file that defines ModelNew, which runs in a worker process; or a function,
                   module or class, which runs in this process and is marked as not isolated
    device         auto, cpu, cuda or cuda:N
    timeout        the seconds that a candidate file may take in all, building included
    allow_library  accept a candidate that launches no kernel of its own
    overrides      new values for the problem's module-level sizes
    seed           repeats an earlier run; by default a new secret one is drawn
    """
    options = _Options("check", device, timeout, allow_library, dict(overrides or {}), seed)
    return _judge(problem, candidate, options)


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
) -> Verdict:
    """Check a candidate, then time it against the reference. Takes `check`'s options, and:

    mode           quick (100 calls a side) or full (1,000); fewer if the calls are long
    against        more candidates, verified and timed in the same interleaved rounds
    torch_compile  also time the reference under torch.compile
    kernel_table   list the candidate's kernels with their times, as full mode always does
    """
    options = _Options("bench", device, timeout, allow_library, dict(overrides or {}), seed)
    options.mode, options.torch_compile, options.table = mode, torch_compile, kernel_table
    options.against = [against] if isinstance(against, str | os.PathLike) else list(against)
    return _judge(problem, candidate, options)


@dataclass
class _Options:
    command: str
    device: str
    timeout: float
    allow_library: bool
    overrides: dict[str, Any]
    seed: int | None
    mode: str = "quick"
    against: list[Candidate] = field(default_factory=list)
    torch_compile: bool = False
    table: bool = False


def _judge(problem: str | os.PathLike[str], candidate: Candidate, options: _Options) -> Verdict:
    started = time.monotonic()
    seed = secrets.randbelow(2**48) if options.seed is None else options.seed
    verdict = Verdict(
        options.command, "ok", "", display_name(problem), display_name(candidate), seed=seed
    )
    verdict.versions, verdict.overrides = devices.versions(), options.overrides
    verdict.isolated = not callable(candidate)
    verdict.repeat = _repeat(problem, candidate, options, seed)
    try:
        with contextlib.ExitStack() as cleanup:
            _run(problem, candidate, options, seed, verdict, cleanup)
    except Refusal as refusal:
        verdict.reason, verdict.message = refusal.reason, str(refusal)
        verdict.mismatch, verdict.culprit = refusal.mismatch, refusal.culprit
        if verdict.shrunk and capacity.is_about_size(verdict.reason, verdict.message):
            verdict.reason = "needs_full_size"
    except SetupError as error:
        verdict.reason, verdict.message = error.reason, str(error)
    except (torch.OutOfMemoryError, MemoryError) as error:
        verdict.reason = "out_of_memory"
        verdict.message = f"Out of memory; shrink the problem with --set. {str(error)[:200]}"
    except torch.AcceleratorError as error:  # a worker's would have come as a Refusal
        verdict.reason = "broken_problem" if verdict.isolated else "crash"
        verdict.message = (
            f"{str(error).splitlines()[0]}, in the judge's own process, which must now be "
            "restarted. If the reference asserts a range of inputs, declare input_domain."
        )
    if torch.cuda.is_initialized():
        with contextlib.suppress(RuntimeError):
            torch.cuda.empty_cache()
    verdict.seconds = round(time.monotonic() - started, 3)
    return verdict


def _run(
    source: str | os.PathLike[str],
    candidate: Candidate,
    options: _Options,
    seed: int,
    verdict: Verdict,
    cleanup: contextlib.ExitStack,
) -> None:
    internals.self_test()
    device = _validated_device(source, options)
    verdict.device = devices.name(device)
    entrants = [(display_name(c), "rival", read_candidate(c)) for c in options.against]
    entrants.insert(0, (verdict.candidate, "candidate", read_candidate(candidate)))
    problem = Problem(os.fspath(source), options.overrides)
    timed = options.command == "bench" and device.type == "cuda"
    progress = cleanup.enter_context(contextlib.closing(Progress()))
    fitted = capacity.fit(problem, device)
    problem, verdict.shrunk = fitted.problem, fitted.shrunk
    verdict.overrides, verdict.flops = problem.overrides, problem.flops
    verdict.bytes_moved = problem.bytes_moved
    if timed:  # from the start, since another run's checking would disturb the timing too
        waiting = "Waiting for another run to finish on this GPU"
        cleanup.enter_context(devices.exclusive(device, lambda: progress(waiting)))
        entrants.append(("reference (eager)", "reference", problem.script))
        entrants += [("torch.compile", "compiled", problem.script)] * options.torch_compile

    folder = Path(
        cleanup.enter_context(
            tempfile.TemporaryDirectory(prefix="harness-min-", ignore_cleanup_errors=True)
        )
    )
    session = Session(device, folder, ipc=os.environ.get("HARNESS_MIN_IPC") != "0")
    cleanup.callback(session.close)
    sides: list[Side] = []
    tf32 = problem.precision == "tf32"
    if device.type == "cuda":
        cleanup.enter_context(torch.cuda.device(device))
    for name, role, code in entrants:
        # A reference in a worker would not be timed as a candidate in this process is.
        if callable(code) or (role == "reference" and not verdict.isolated):
            side: Side = Local(name, role, code, device, tf32)
        else:
            side = Remote(name, role, code, device, tf32, folder, options.timeout, progress)
        sides.append(cleanup.enter_context(contextlib.closing(side)))
    for side in sides:
        cleanup.callback(side.dismiss)  # all of them before any is waited for
        side.begin()
    cleanup.callback(lambda: setattr(verdict, "log", sides[0].log()))

    main = Case(0, Reference(problem, device, seed))
    verdict.warnings = main.reference.warnings
    judged = [side for side in sides if side.role in ("candidate", "rival")]
    verifier = Verifier(session, judged, verdict, seed, options.allow_library, progress)
    verifier.run(main)
    worst = max(trial.error or 0 for trial in verdict.trials)
    verdict.message = (
        f"Right in all {len(verdict.trials)} trials; the worst error is {worst:.1%} of its bound."
    )
    if options.command == "bench" and not timed:
        raise Refusal("needs_gpu", f"{verdict.message} Nothing was timed: that needs a GPU.")
    if timed:
        for side in sides[len(judged) :]:
            with blaming(side):
                session.build(side, main)
        benchmark = Benchmark(session, main, sides, seed, verifier.signed, progress)
        verdict.sides = benchmark.run(options.mode, options.timeout)
    if device.type == "cuda" and (verifier.uses_library or options.table or options.mode == "full"):
        progress("Tracing kernels")
        with blaming(sides[0]):
            rows = session.trace(sides[0], main, Trial("given", derive(seed, "trace")))
        verdict.kernel_table, total = rows, sum(row.ms for row in rows)
        verdict.custom_share = sum(row.ms for row in rows if row.custom) / total if total else None


def _validated_device(problem: object, options: _Options) -> torch.device:
    if not isinstance(problem, str | os.PathLike):
        raise Refusal("usage", f"The problem is a file or a name, not a {type(problem).__name__}.")
    if options.mode not in MODES:
        raise Refusal("usage", f"The mode is quick or full, not {options.mode!r}.")
    if not 0 < options.timeout < math.inf:
        raise Refusal(
            "usage", f"The timeout is a positive number of seconds, not {options.timeout}."
        )
    try:
        return devices.choose(str(options.device))
    except ValueError as error:
        raise Refusal("usage", str(error)) from None


def read_candidate(candidate: Candidate) -> Any:
    if callable(candidate) or isinstance(candidate, Script):
        return candidate
    if not isinstance(candidate, str | os.PathLike):
        kind = type(candidate).__name__
        raise Refusal("usage", f"A candidate is a file, function or module, not a {kind}.")
    path = Path(candidate)
    if not path.exists() and not path.is_absolute() and (kernels.ROOT / path).is_file():
        path = kernels.ROOT / path
    if path.suffix == ".cu":
        raise Refusal(
            "usage",
            "A candidate is a Python file. Write one whose ModelNew launches the kernels of "
            f"cuda.compile(Path({path.name!r})).",
        )
    return Script.read(path, "candidate")


def display_name(thing: Any) -> str:
    """Name a file as briefly as will still find it, and anything else by its Python name."""
    if isinstance(thing, Script):
        return thing.name
    if not isinstance(thing, str | os.PathLike):
        return str(getattr(thing, "__name__", type(thing).__name__))
    path = Path(thing)
    for base in (kernels.ROOT, Path.cwd()):
        if path.is_relative_to(base):
            path = path.relative_to(base)
            return str(path.parent if base == kernels.ROOT and path.name == "model.py" else path)
    return str(path)


def _repeat(problem: Any, candidate: Candidate, options: _Options, seed: int) -> str:
    if callable(candidate):
        return f"call {options.command}() again with seed={seed}"
    words = [
        "harness-min",
        options.command,
        display_name(problem),
        display_name(candidate),
        "--seed",
        str(seed),
    ]
    words += ["--device", str(options.device)] * (options.device != "auto")
    words += ["--allow-library"] * options.allow_library
    words += ["--mode", options.mode] * (options.mode != "quick")
    words += ["--timeout", str(options.timeout)] * (options.timeout != DEFAULT_TIMEOUT)
    for name, value in options.overrides.items():
        words += ["--set", f"{name}={value!r}"]
    return shlex.join(words)
