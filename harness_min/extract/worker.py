"""Compile one problem in a worker of the judge's, and write what it launched into a folder."""

import contextlib
import hashlib
import importlib.util
import math
import re
import tempfile
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from harness_min.backends import precision, trace
from harness_min.backends.stopwatch import Stopwatch
from harness_min.extract import candidate, inductor, proof, sources, wrapper
from harness_min.extract.capture import Capture
from harness_min.extract.record import Kernel, Record
from harness_min.judge import pool
from harness_min.judge.inputs import Draw
from harness_min.judge.problem import Problem, construct
from harness_min.judge.script import Script
from harness_min.judge.verdict import Refusal
from harness_min.languages.triton.hooks import intercept


def compile_into(
    record: Record,
    source: sources.Source,
    overrides: dict[str, Any],
    device: torch.device,
    timeout: float,
    idle: Callable[[], None],
) -> Record:
    """Fill `record.folder`. Whatever goes wrong with the problem ends up in the record."""
    with contextlib.ExitStack() as cleanup:
        scratch = tempfile.TemporaryDirectory(prefix="harness-min-", ignore_cleanup_errors=True)
        folder = cleanup.enter_context(scratch)
        worker = pool.Worker(_Extractor, source.script, device, timeout, idle, folder)
        cleanup.enter_context(contextlib.closing(worker))
        try:
            arguments = (source.script, record, overrides, device, Path(folder))
            return Record.from_dict(worker.call(_Extractor.extract, *arguments), record.folder)
        except Refusal as refusal:
            record.reason, record.message = refusal.reason, str(refusal)
            (record.folder / "log.txt").write_text(worker.log(), encoding="utf-8")
            return record


class _Extractor:
    """This runs in a worker."""

    def extract(
        self,
        script: Script,
        record: Record,
        overrides: dict[str, Any],
        device: torch.device,
        cache: Path,
    ) -> dict[str, Any]:
        problem = Problem(script, overrides)
        (record.folder / "model.py").write_bytes(sources.frozen(script, overrides))
        with torch.no_grad(), precision.policy(problem.precision == "tf32"):
            try:
                _extract(problem, record, device, cache)
            except inductor.GraphBreak as error:
                record.reason, record.message = "graph_break", str(error)
            except wrapper.NotPortable as error:
                record.reason = "not_portable"
                record.message = f"Its kernels are saved, but no candidate is: {error}."
            except Exception:
                traceback.print_exc()  # in full, for log.txt: the message keeps the user's frames
                raise
        return record.to_dict()


def _extract(problem: Problem, record: Record, device: torch.device, cache: Path) -> None:
    inputs, arguments = Draw("given", seed=0).inputs(problem, device), problem.init_inputs(0)
    with problem.blame("fails while its model is set up"):
        model = construct(problem.module.Model, arguments, 0, device)
    record.inputs = [
        {"shape": list(x.shape), "dtype": str(x.dtype)} for x in inputs if torch.is_tensor(x)
    ]
    started = time.monotonic()
    with inductor.own_cache(cache):
        compiled = inductor.Compiled(model, record.max_autotune, device)
        try:
            compiled.warm_up(inputs)
        except Exception:
            with problem.blame("fails in Model.forward"):  # if so, it is not the compiler's fault
                model(*inputs)
            raise
        record.compile_seconds = round(time.monotonic() - started, 1)
        capture, launched = compiled.observe(inputs)
        rows = trace.kernels(Stopwatch(device), lambda: compiled.call(*inputs))
    _save(record, capture, launched, rows)
    if record.status == "pending":
        source = importlib.util.decode_source((record.folder / "model.py").read_bytes())
        (file := record.folder / "candidate.py").write_text(
            candidate.write(capture, source), "utf-8"
        )
        _compare(record, file, lambda factory: construct(factory, arguments, 0, device)(*inputs))


def _save(
    record: Record,
    capture: Capture,
    launched: dict[str, inductor.Launched],
    rows: list[dict[str, Any]],
) -> None:
    texts = wrapper.kernels(capture.wrapper)
    module = re.sub(r"(?m)^# kernel path: .*\n", "", capture.wrapper)  # those files are not kept
    (record.folder / "output_code.py").write_text(module, encoding="utf-8")
    (folder := record.folder / "kernels").mkdir()
    for name, kernel in launched.items():
        ptx, cubin = proof.ptx_to_save(kernel.binary)
        (folder / f"{name}.ptx").write_bytes(ptx.encode())
        (folder / f"{name}.py").write_text("".join(texts[name]), encoding="utf-8")
        own = [launch for launch in capture.launches if launch.kernel == name]
        built = proof.built(ptx, cubin, kernel.binary)
        built |= {"grid": own[0].grid, "launches": len(own)}
        record.kernels.append(
            Kernel(
                name,
                kernel.config,
                built,
                proof.traced(built["name"], rows),
                hashlib.sha256(ptx.encode()).hexdigest(),
                proof.machine_code(cubin),
                proof.machine_code(kernel.binary.kernel),
                tried=[_attempt(*attempt) for attempt in kernel.tried],
            )
        )
    ours = {kernel.built["name"] for kernel in record.kernels}
    record.library_kernels = list(dict.fromkeys(r["name"] for r in rows if r["name"] not in ours))
    objections = [f"{k.name}: {why}" for k in record.kernels for why in proof.objections(k)]
    objections += [f"{n} ran unseen" for n in record.library_kernels if n.startswith("triton_")]
    if objections:
        record.reason = "unproved"
        record.message = f"The PTX does not match what ran. {'; '.join(objections)}."
    elif not launched:
        record.reason = "no_triton"
        ran = ", ".join(record.library_kernels[:3]) or "nothing"
        record.message = f"Inductor wrote no Triton kernel for it. The GPU ran {ran}."


def _attempt(config: dict[str, Any], binary: Any, ms: float) -> dict[str, Any]:
    return {
        "config": config,
        "ms": ms if math.isfinite(ms) else None,  # Inductor does not time one that spills badly
        "threads": 32 * binary.metadata.num_warps,
        "registers": binary.n_regs,
        "shared_bytes": binary.metadata.shared,
        "code": proof.machine_code(binary.kernel),
    }


def _compare(record: Record, file: Path, run: Callable[[Any], object]) -> None:
    """Note what the candidate's kernels build to. That also fills Triton's cache for the judge."""
    codes: dict[str, str] = {}

    def launch(real: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        binary = real(function, *args, **kwargs)
        codes.setdefault(function.__name__, proof.machine_code(binary.kernel))
        return binary

    with intercept("JITFunction", launch):
        run(Script.read(file, "candidate").model())
    for kernel in record.kernels:
        kernel.candidate_code = codes.get(kernel.name)
