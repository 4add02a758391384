"""The speed grade of a solved exercise: its share of a yardstick timed on the same GPU."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from harness_min.course.grader.result import Job, Result
from harness_min.judge.verdict import Verdict

if TYPE_CHECKING:
    import torch

GRADES = {"A": 0.9, "B": 0.7, "C": 0.4, "D": 0.0}  # the least share that earns each


def letter(share: float) -> str:
    return next(grade for grade, least in GRADES.items() if share >= least)


def graded(solved: Result, job: Job) -> Result:
    """Time the answer, if there is a GPU. Slowness unsolves nothing; a refusal when timed does."""
    from harness_min.backends import devices
    from harness_min.judge.api import bench

    if (device := devices.choose()).type != "cuda":
        return solved
    file = Path(job.tests).parent / job.speed_problem
    rivals = [] if job.speed_against in ("copy", "reference") else [job.speed_against]
    problem = file if file.is_file() else job.speed_problem
    verdict = bench(problem, job.answer, against=rivals, device=str(device), as_declared=True)
    roof = copy_gbs(device) if verdict.passed and job.speed_against == "copy" else 0.0
    return scored(solved, verdict, job.speed_against, roof)


def copy_gbs(device: "torch.device") -> float:
    import torch

    from harness_min.backends import devices, roofs

    with devices.exclusive(device), torch.cuda.device(device):
        return roofs.copy_bandwidth(device)


def of_copy(verdict: Verdict, roof_gbs: float) -> float:
    assert verdict.candidate_ms
    return (verdict.bytes_moved or 0) / verdict.candidate_ms / 1e6 / roof_gbs


def scored(solved: Result, verdict: Verdict, against: str, roof_gbs: float) -> Result:
    if verdict.status == "fail":
        return replace(solved, status="failed", cause="check", detail=repr(verdict))
    if not (ms := verdict.candidate_ms):
        return replace(solved, cause="untimed", detail=verdict.message)
    if against == "copy":
        return replace(solved, speed=of_copy(verdict, roof_gbs))
    yardstick = verdict.side("reference" if against == "reference" else "rival")
    assert yardstick
    return replace(solved, speed=yardstick.ms / ms)
