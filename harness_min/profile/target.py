"""The process that Nsight Compute runs: one call to compile, then one call to profile."""

import pickle
import sys
from pathlib import Path
from typing import Any

import torch

from harness_min import languages
from harness_min.backends import precision
from harness_min.judge.inputs import Draw
from harness_min.judge.problem import Problem, construct


def main(job: dict[str, Any]) -> None:
    device, candidate = torch.device(job["device"]), job["candidate"]
    languages.prepare(device, candidate.content)
    problem = Problem(job["problem"], job["overrides"])
    sys.path.insert(0, str(candidate.path.parent))
    model = construct(candidate.model(), problem.init_inputs(0), 0, device)
    inputs = Draw("given", 0).inputs(problem, device)
    with torch.no_grad(), precision.policy(tf32=problem.precision == "tf32"):
        model(*inputs)
        torch.cuda.synchronize()
        with torch.cuda.profiler.profile():
            model(*inputs)
            torch.cuda.synchronize()


if __name__ == "__main__":
    main(pickle.loads(Path(sys.argv[1]).read_bytes()))
