"""What can be tried of the judge's own benchmarks without a GPU. No figure here is a real one."""

from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import torch

from benchmarks import judge_timing, kernelbench_problems, wall_time
from harness_min import check

RELU = """import torch
batch_size, dim = 4, 64
class Model(torch.nn.Module):
    def forward(self, x):
        return torch.relu(x)
def get_inputs():
    return [torch.rand(batch_size, dim)]
def get_init_inputs():
    return []
"""


@pytest.fixture
def checkout(tmp_path):
    (folder := tmp_path / "KernelBench" / "level1").mkdir(parents=True)
    for name in ("19_ReLU", "1_Large", "2_Small", "3_Crowded", "4_Large"):
        (folder / f"{name}.py").write_text(RELU)
    return tmp_path


def test_large_problems_run_last_and_a_cut_run_goes_on(monkeypatch, checkout, saved):
    judged = []

    def judge(file, device):
        judged.append(file.stem)
        first = judged.count(file.stem) == 1
        if first and file.stem == "4_Large":
            raise TimeoutError
        short = first and file.stem == "3_Crowded"
        return {"problem": f"level1/{file.stem}", "short_of_memory": short, "as_expected": True}

    benchmark, gpu = kernelbench_problems, SimpleNamespace(total_memory=100)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: gpu)
    monkeypatch.setattr(benchmark, "PROBLEMS", {1: [1, 2, 3, 4]})
    monkeypatch.setattr(benchmark, "judge", judge)
    monkeypatch.setattr(benchmark, "memory_needed", lambda file: 60 if "Large" in file.stem else 1)
    monkeypatch.setattr(benchmark, "ProcessPoolExecutor", lambda *_: ThreadPoolExecutor(1))
    monkeypatch.setattr(benchmark, "forking", lambda: None)
    with pytest.raises(TimeoutError):
        benchmark.main([str(checkout), "--jobs", "2"])
    assert judged == ["2_Small", "3_Crowded", "1_Large", "4_Large"]
    assert list(saved()) == ["kernelbench_problems.unfinished"]

    benchmark.main([str(checkout), "--jobs", "2"])
    assert judged[4:] == ["3_Crowded", "4_Large"]
    assert list(saved()) == ["kernelbench_problems"]
    rows = saved()["kernelbench_problems"]["problems"]
    assert [row["problem"][7] for row in rows] == ["1", "2", "3", "4"]


def test_judge_timing_saves_memory_first_and_goes_on(monkeypatch, saved, capsys):
    def cut_short():
        raise TimeoutError

    twin = {"ms": 1.0, "speedup": 1.25, "interval": (0.5, 1.5)}
    monkeypatch.setattr(judge_timing, "roofs", lambda _: SimpleNamespace(bandwidth_gbs=1.0))
    monkeypatch.setattr(judge_timing, "peak_memory", lambda _, n: {"peak_gib": 1})
    monkeypatch.setattr(judge_timing, "edit_to_verdict", cut_short)
    monkeypatch.setattr(judge_timing, "against_itself", lambda: twin)
    with pytest.raises(TimeoutError):
        judge_timing.main([])
    assert capsys.readouterr().out.count("peak_gib") == 3

    monkeypatch.setattr(judge_timing, "peak_memory", None)
    monkeypatch.setattr(judge_timing, "edit_to_verdict", lambda: 2.0)
    judge_timing.main([])
    (figures,) = saved().values()
    assert (figures["memory"], figures["edit_s"]) == ([{"peak_gib": 1}] * 3, 2.0)
    assert figures["against_itself"]["worst_deviation"] == 0.25
    assert figures["against_itself"]["covering"] == 10


def test_the_candidate_of_wall_time_passes(checkout):
    verdict = check(*wall_time.write_files(checkout, "19_ReLU", checkout), device="cpu")
    assert verdict.passed and not verdict.limits, verdict.message


def test_wall_time_shows_why_an_evaluator_refused():
    with pytest.raises(SystemExit, match=r"(?s)status 1.*the verdict"):
        wall_time.run(["-c", "print('the verdict'); raise SystemExit(1)"])
