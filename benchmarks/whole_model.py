"""Speed up a whole model with `capture` and `apply`, and race its peers, into whole_model.json.

python -m benchmarks.whole_model                    every part that is left; needs a GPU alone
python -m benchmarks.whole_model decode stride      some parts; the file waits for the others
python -m benchmarks.whole_model --prepare          only capture and compile, to fill the caches
python -m benchmarks.whole_model train --layers 2   a trial, which is printed and not saved
python -m benchmarks.whole_model --tiny             a trial of a tiny model, on the CPU too

decode  tokens a second at batch 1 with a static cache, against torch.compile with CUDA graphs
train   a forward and backward pass, against torch.compile and Liger; then 30 steps' losses
stride  a rotary kernel that takes q and k to be contiguous, against the captured problem

It needs transformers, and `train` needs liger-kernel. Each side is a process of its own. First
`capture` has the GPU, since it measures and its judge needs memory. Then the sides get ready, and
are timed in turn, by the wall clock. Workspaces stay in --kernels, so a second run skips the
judge; delete that folder after changing a kernel, to have it judged again.
"""

import argparse
import gc
import importlib.util
import multiprocessing
import shutil
import statistics
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ProcessPoolExecutor, as_completed, wait
from contextlib import ExitStack, nullcontext
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import torch

from benchmarks import llama, results
from harness_min import SetupError, check, model
from harness_min.backends import devices, trace
from harness_min.backends.roofs import copy_bandwidth
from harness_min.backends.stopwatch import Stopwatch

Row = dict[str, Any]

SIDES = {
    "decode": ("eager", "torch.compile", "swapped, torch.compile"),
    "train": ("eager", "torch.compile", "Liger", "swapped"),
}
WORK = {"decode": llama.Decoding, "train": llama.Training}
PARTS = (*SIDES, "stride")
WARM_UP = 3  # torch.compile builds in the first step, and records its CUDA graphs in the second
ROUNDS = {"decode": 15, "train": 7}  # a step that the host limits varies by a third between rounds
# In a round. Training's are enough for the GPU's clock to settle under its power limit.
STEPS = {"decode": 128, "train": 8}
EAGER_TOKENS = 8  # which take it as long as the others' 128
HOST_STEPS = 9  # at most, in a round: they are timed one by one, apart from the others
LOSS_STEPS = 30
PROFILE_ROWS = 14

ROTARY = "apply_rotary_pos_emb"
CARELESS = """
from harness_min.kernels.rope_training import auto

class ModelNew(auto.ModelNew):
    def forward(self, q, k, cos, sin):
        q, k = (x.as_strided(x.shape, x.new_empty(x.shape).stride()) for x in (q, k))
        return super().forward(q, k, cos, sin)
"""
# What a problem that is written by hand usually has: the right shapes, and no strides.
CONTIGUOUS = """
as_captured = get_inputs

def get_inputs():
    return [x.detach().contiguous().requires_grad_(x.requires_grad) for x in as_captured()]
"""


@dataclass(frozen=True)
class Setting:
    shape: llama.Shape
    device: torch.device
    kernels: Path

    def folder(self, part: str) -> Path:
        return self.kernels / "-".join([part, *map(str, asdict(self.shape).values())])


class Round(NamedTuple):
    """A step's milliseconds. Where the host's come near the whole, the host sets the pace."""

    ms: float
    host_ms: float  # until the call returns, with nothing queued on the GPU before it
    peak_bytes: int


class Side:
    """One way to do a part's work. It lives in a process of its own."""

    def __init__(self, part: str, name: str, setting: Setting, captured: Row) -> None:
        started, self.on_gpu = time.monotonic(), setting.device.type == "cuda"
        if name == "Liger":
            from liger_kernel.transformers import apply_liger_kernel_to_llama

            apply_liger_kernel_to_llama()
        self.work: Any = WORK[part](setting.shape, setting.device)
        self.steps = EAGER_TOKENS if (part, name) == ("decode", "eager") else STEPS[part]
        self.steps = min(self.steps, setting.shape.places - setting.shape.prompt)
        self.row: Row = {}
        if "swapped" in name:
            self.row = {"captured": captured, "applied": self._swap(setting.folder(part))}
        if "torch.compile" in name:
            options: Row = {"mode": "reduce-overhead"} if part == "decode" else {}
            options = options if self.on_gpu else {"backend": "aot_eager"}
            self.work.called = torch.compile(self.work.forward, fullgraph=True, **options)
        for _ in range(WARM_UP):
            self.work.step()
        self._make_room()
        print(f"{part}: {name} is ready after {time.monotonic() - started:.0f} s.", flush=True)

    def describe(self) -> Row:
        weight_bytes = sum(parameter.nbytes for parameter in self.work.module.parameters())
        return self.row | {"weight_bytes": weight_bytes}

    def time(self) -> Round:
        self.work.restart()
        self.work.step()  # it takes back the memory that the last round gave up
        host_ms = statistics.median(
            self._host_ms() for _ in range(min(self.steps // 2, HOST_STEPS))
        )
        self.work.restart()
        self._wait()
        if self.on_gpu:
            torch.cuda.reset_peak_memory_stats()
        start = time.perf_counter()
        for _ in range(self.steps):
            self.work.step()
        self._wait()
        ms = 1000 * (time.perf_counter() - start) / self.steps
        peak_bytes = torch.cuda.max_memory_allocated() if self.on_gpu else 0
        self._make_room()
        return Round(ms, host_ms, peak_bytes)

    def profile(self) -> Row:
        """Say where a step's time goes. Kernels that overlap count their waits as their own."""
        if not self.on_gpu:
            return {}
        self.work.restart()
        self.work.step()
        totals: dict[str, Row] = {}
        for row in trace.kernels(Stopwatch(self.work.device), self.work.step, count=1):
            total = totals.setdefault(row["name"], {"name": row["name"], "launches": 0, "ms": 0.0})
            total["launches"] += row["launches"]
            total["ms"] += row["ms"]
        self._make_room()
        rows = sorted(totals.values(), key=lambda row: -row["ms"])
        return {
            "launches": sum(row["launches"] for row in rows),
            "kernel_ms": sum(row["ms"] for row in rows),
            "profile": rows[:PROFILE_ROWS],
        }

    def losses(self) -> list[float]:
        return list(self.work.losses(LOSS_STEPS if self.on_gpu else 3))

    def _swap(self, folder: Path) -> Row:
        swapped = model.apply(self.work.module, folder, **self.work.inputs())
        print(swapped, flush=True)
        if not all(outcome.swapped for outcome in swapped.outcomes):
            raise RuntimeError(f"A kernel was left out. The workspaces are in {folder}.")
        self._swapped = swapped
        return swapped.to_dict()

    def _host_ms(self) -> float:
        self._wait()
        start = time.perf_counter()
        self.work.step()
        return 1000 * (time.perf_counter() - start)

    def _make_room(self) -> None:
        """The sides' peaks together would fill a GPU of 80 GB."""
        self._wait()
        self.work.module.zero_grad()
        torch.cuda.empty_cache()

    def _wait(self) -> None:
        if self.on_gpu:
            torch.cuda.synchronize()


_side: list[Side] = []  # this process's own


def _build(part: str, name: str, setting: Setting, captured: Row) -> None:
    _side.append(Side(part, name, setting, captured))


def capture(part: str, setting: Setting) -> Row:
    """Make a part's workspaces, and return the table. Every one of them must get a kernel."""
    started, folder = time.monotonic(), setting.folder(part)
    if part == "stride":  # one layer's problem, and no kernel
        small = replace(setting.shape, layers=1, vocabulary=llama.TINY.vocabulary)
        table = llama.Training(small, setting.device).capture(folder, (ROTARY,), use_library=False)
    else:
        table = WORK[part](setting.shape, setting.device).capture(folder, WORK[part].operators)
    gc.collect()
    torch.cuda.empty_cache()
    print(f"{part}: captured in {time.monotonic() - started:.0f} s.", flush=True)
    wanted = WORK[part].operators if part in WORK else ()
    if bare := [o["name"] for o in table["operators"] if o["name"] in wanted and not o["start"]]:
        for name in bare:
            shutil.rmtree(folder / name, ignore_errors=True)  # so that the next run tries again
        raise RuntimeError(f"{part}: {', '.join(bare)} got no kernel from the library; see above.")
    return table


def _import_ahead() -> None:
    """These imports take longer than making the model, and need no GPU."""
    importlib.import_module("transformers.models.llama.modeling_llama")


def _is_ready() -> bool:
    return bool(_side)


def _call(method: Callable[[Side], Any]) -> Any:
    return method(_side[0])


def race(part: str, setting: Setting, pools: dict[str, ProcessPoolExecutor]) -> Row:
    """Time the sides, which are ready, in interleaved rounds."""

    def ask(name: str, method: Callable[[Side], Any]) -> Any:
        return pools[name].submit(_call, method).result()

    on_gpu = setting.device.type == "cuda"
    with devices.exclusive(setting.device) if on_gpu else nullcontext():
        row: Row = {"copy_gbs": copy_bandwidth(setting.device) if on_gpu else None}
        count = ROUNDS[part] if on_gpu else 1
        rounds = [{name: ask(name, Side.time) for name in pools} for _ in range(count)]
        for name in pools if on_gpu else ():
            both = (f"{each[name].ms:.4g} ({each[name].host_ms:.3g})" for each in rounds)
            print(f"{part}: {name}, ms (the host's) in each round:", *both, flush=True)
        row["sides"] = {name: ask(name, Side.describe) | ask(name, Side.profile) for name in pools}
    for name, side in row["sides"].items():
        times, hosts, peaks = zip(*(each[name] for each in rounds), strict=True)
        side |= {"ms": statistics.median(times), "rounds_ms": times, "peak_bytes": max(peaks)}
        side |= {"host_ms": statistics.median(hosts), "rounds_host_ms": hosts}
        if part == "decode" and on_gpu:
            side["copy_share"] = side["weight_bytes"] / side["ms"] / 1e6 / row["copy_gbs"]
    *peers, ours = row["sides"].values()
    row["speedup"] = min(peer["ms"] for peer in peers) / ours["ms"]
    if on_gpu:  # a CPU's times are those of an interpreter
        show(part, row)
    return row


def follow_losses(pools: dict[str, ProcessPoolExecutor]) -> Row:
    jobs = {name: pools[name].submit(_call, Side.losses) for name in ("eager", "swapped")}
    losses = {name: job.result() for name, job in jobs.items()}
    for name, steps in losses.items():
        print(f"  {name:8}", *(f"{loss:.3f}" for loss in steps), flush=True)
    gap = max(abs(a - b) for a, b in zip(*losses.values(), strict=True))
    return {"losses": losses, "largest_loss_gap": gap}


def show(part: str, row: Row) -> None:
    print(f"{part}: {row['speedup']:.3f}x the fastest peer")
    for name, side in row["sides"].items():
        share = f"{side['copy_share']:5.0%} of a copy" if "copy_share" in side else ""
        times = f"{side['ms']:9.3f} ms, the host's{side['host_ms']:8.3f}"
        print(f"  {name:24}{times}{side['peak_bytes'] / 2**30:7.2f} GiB{share}")
        for kernel in side.get("profile", []):
            print(f"      {kernel['ms']:9.3f} ms{kernel['launches']:5} x {kernel['name'][:70]}")
    sys.stdout.flush()


def stride(setting: Setting) -> Row:
    """Judge the careless kernel on the captured problem, and on one with contiguous inputs."""
    captured = (setting.folder("stride") / ROTARY / "solution/model.py").read_text()
    problems = {"captured": captured, "contiguous": captured + CONTIGUOUS}
    row: Row = {}
    with tempfile.TemporaryDirectory() as folder:
        (candidate := Path(folder, "careless.py")).write_text(CARELESS)
        for kind, text in problems.items():
            (problem := Path(folder, f"{kind}.py")).write_text(text)
            verdict = check(problem, candidate, device=str(setting.device), as_declared=True)
            row[kind] = {"reason": verdict.reason, "trials": len(verdict.trials)}
            print(f"stride: on the {kind} problem, {verdict.reason}. {verdict.message}", flush=True)
    return row


def run(parts: Sequence[str], setting: Setting, prepare: bool, keep: Callable[[Row], None]) -> bool:
    """Capture, and get every side ready. Then nothing else runs while one is timed.

    A part that fails does not stop the others. The result says whether all of them ran.
    """
    with ExitStack() as stack:

        def process() -> ProcessPoolExecutor:
            pool = stack.enter_context(ProcessPoolExecutor(1, multiprocessing.get_context("spawn")))
            pool.submit(_import_ahead)
            return pool

        on_gpu = setting.device.type == "cuda"
        pools = {
            part: {name: process() for name in SIDES[part] if on_gpu or name != "Liger"}
            for part in parts
            if part in SIDES
        }
        capturers = {part: process() for part in parts}
        captures = {part: capturers[part].submit(capture, part, setting) for part in parts}
        tables = {}
        for part, job in captures.items():
            if error := job.exception():
                traceback.print_exception(error)
            else:
                tables[part] = job.result()
        pools = {part: sides for part, sides in pools.items() if part in tables}
        jobs: list[Future[Any]] = []
        for part, sides in pools.items():
            for name, pool in reversed(sides.items()):
                jobs.append(pool.submit(_build, part, name, setting, tables[part]))
                if name == "swapped":  # apply's training step in fp32 leaves no room for the peers
                    wait(jobs[-1:])
        if "stride" in tables:  # it times nothing
            jobs.append(capturers["stride"].submit(stride, setting))
        for job in as_completed(jobs):
            if error := job.exception():
                traceback.print_exception(error)
            elif row := job.result():
                keep({"part": "stride"} | row)
        ran = not any(job.exception() for job in [*captures.values(), *jobs])
        for part, sides in pools.items() if not prepare else ():
            try:
                if all(pool.submit(_is_ready).result() for pool in sides.values()):
                    row = {"part": part} | race(part, setting, sides)
                    keep(row | follow_losses(sides) if part == "train" else row)
            except Exception:
                traceback.print_exc()
                ran = False
        return ran


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; default: all")
    parser.add_argument("--layers", type=int, help="fewer layers, for a trial")
    parser.add_argument("--tiny", action="store_true", help="a tiny model, for a trial")
    parser.add_argument("--prepare", action="store_true", help="fill the caches, and time nothing")
    parser.add_argument("--kernels", type=Path, default=Path(".cache/whole_model"), metavar="DIR")
    parser.add_argument("--replace", action="store_true", help="discard an unfinished run")
    args = parser.parse_args(argv)
    if unknown := [part for part in args.parts if part not in PARTS]:
        parser.error(f"{unknown[0]} is none of {', '.join(PARTS)}.")
    if args.layers is not None and args.layers < 2:
        parser.error("--layers is at least 2, or a layer is no different from the whole model.")
    shape = llama.TINY if args.tiny else llama.Shape()
    shape = replace(shape, layers=args.layers or shape.layers)
    is_trial = shape != llama.Shape()
    try:
        device = devices.choose("auto" if args.tiny else "cuda")
        saved = results.Unfinished("whole_model", device, replace=is_trial or args.replace)
    except (ValueError, SetupError) as error:
        parser.error(str(error))
    parts = args.parts or [part for part in PARTS if part not in saved.parts]
    with_liger = device.type == "cuda" and "train" in parts
    if with_liger and not importlib.util.find_spec("liger_kernel"):
        parser.error("Liger is one of training's peers. Run pip install liger-kernel.")

    def keep(row: Row) -> None:
        if not is_trial:
            saved.add(row["part"], row)

    ran = run(parts, Setting(shape, device, args.kernels.resolve()), args.prepare, keep)
    if all(part in saved.parts for part in PARTS):
        saved.finish({"shape": asdict(shape), "parts": [saved.parts[part] for part in PARTS]})
    return int(not ran)


if __name__ == "__main__":
    sys.exit(main())
