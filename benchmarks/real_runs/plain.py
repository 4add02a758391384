"""What a plain `allclose` says of a reply that the judge refused.

It is the test that people write first: the same seed for both models, a few draws of the problem's
own inputs, and PyTorch's default settings.
"""

import json
import runpy
import signal
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

import torch

from benchmarks.kernelbench_adapter import forking
from benchmarks.real_runs.relay import Run
from harness_min import atomic
from harness_min.loop.store import layout

TOLERANCES = ("1e-2", "1e-4")  # KernelBench's first, and its present one for fp32
_DRAWS = 5
_SECONDS = 60  # a kernel that hangs has not been accepted


def file(run: Run, number: int) -> Path:
    return run.folder / f"allclose-{number}.json"


def try_refused(runs: list[Run], jobs: int) -> None:
    waiting = [
        (run.root / layout.PROBLEM, run.root / layout.experiment(e.number), file(run, number))
        for run in runs
        for number, e in enumerate(run.played(), 1)
        if e.outcome == "failed" and not file(run, number).exists()
    ]
    with ThreadPoolExecutor(jobs) as threads:
        list(threads.map(lambda job: _try(*job), waiting))


def _try(problem: Path, candidate: Path, result: Path) -> None:
    # A bad kernel breaks its CUDA context, so each has a process, which the alarm ends.
    with ProcessPoolExecutor(1, forking(), signal.alarm, (_SECONDS,)) as process:
        try:
            accepted = process.submit(accepts, problem, candidate, "cuda").result()
        except BrokenProcessPool:
            print(f"{candidate} crashed, or gave no result in {_SECONDS} s.", flush=True)
            accepted = dict.fromkeys(TOLERANCES, False)
    atomic.write(result, json.dumps(accepted))


@torch.no_grad()
def accepts(problem: Path, candidate: Path, device: str) -> dict[str, bool]:
    """Say, for each tolerance, whether every draw agrees. An error in the candidate is a no."""
    module = runpy.run_path(str(problem))

    def build(model: type[torch.nn.Module]) -> torch.nn.Module:
        torch.manual_seed(0)
        return model(*module["get_init_inputs"]()).eval()

    accepted = dict.fromkeys(TOLERANCES, True)
    with torch.device(device):
        reference = build(module["Model"])
        try:
            ours = build(runpy.run_path(str(candidate))["ModelNew"])
            for _ in range(_DRAWS):
                inputs = module["get_inputs"]()
                wanted, actual = reference(*inputs), ours(*inputs)
                for tolerance in TOLERANCES:
                    close = torch.allclose(wanted, actual, float(tolerance), float(tolerance))
                    accepted[tolerance] &= wanted.shape == actual.shape and close
        except torch.OutOfMemoryError:  # the others on the card may be to blame
            raise
        except Exception as error:
            print(f"{candidate}: {error!r:.200}", flush=True)
            return dict.fromkeys(TOLERANCES, False)
    return accepted
