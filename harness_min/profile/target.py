"""The process that Nsight Compute runs: one call to compile, then one call to profile."""

import contextlib
import pickle
import sys
from pathlib import Path
from typing import Any

import torch

from harness_min import languages
from harness_min.judge.cases import Case
from harness_min.judge.inputs import Draw
from harness_min.judge.invoke import invoke
from harness_min.judge.problem import Problem, construct
from harness_min.judge.reference import Reference


def main(job: dict[str, Any]) -> None:
    device, candidate = torch.device(job["device"]), job["candidate"]
    languages.prepare(device, candidate.content)
    problem = Problem(job["problem"], job["overrides"])
    sys.path.insert(0, str(candidate.path.parent))
    reference = Reference(problem, device, seed=0, warn=lambda _: None)
    model = construct(candidate.model(), reference.init_inputs, reference.seed, device)
    case = reference.draw(Case("", Draw("given", 0))).drawn
    del reference
    for context in (contextlib.nullcontext(), torch.cuda.profiler.profile()):
        with context:
            invoke(model, case, tf32=problem.precision == "tf32")
            torch.cuda.synchronize()


if __name__ == "__main__":
    main(pickle.loads(Path(sys.argv[1]).read_bytes()))
