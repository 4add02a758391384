"""Sorting, resuming and failing. The GPU's two steps are scripted, on the recorded extraction."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import filelock
import pytest
import torch

from harness_min.batch.process import Judge
from harness_min.extract import extract, read, run, worker
from harness_min.isolation import children
from harness_min.judge.verdict import Refusal

SAMPLE = run.RECORDED / "biased_softmax"
VERDICTS = {
    "noisy": {"speedup": 1.02, "speedup_interval": [0.99, 1.05]},
    "even": {"speedup": 1.01, "speedup_interval": [1.0, 1.02]},
    "wrong": {"status": "fail", "reason": "wrong_values", "sides": []},
    "slow_judge": {"status": "fail", "reason": "timeout", "sides": []},
}


@pytest.fixture
def on_cpu(monkeypatch):
    warm = run.pool.warm
    monkeypatch.setattr(run, "_gpus", lambda wanted: [torch.device("cpu")])
    monkeypatch.setattr(run.pool, "warm", lambda gpu: warm(gpu=False))
    monkeypatch.setattr(Judge, "start", lambda judge: None)


@pytest.fixture
def steps(on_cpu, monkeypatch):
    """What was compiled and what was judged, in order. A problem's name decides its fate."""
    done = []

    def compile_into(record, source, *_):
        done.append(f"compile {record.name}")
        if record.name == "large" and done.count("compile large") == 1:
            return replace(record, reason="out_of_memory")
        if record.name == "product":
            return replace(record, reason="no_triton")
        shutil.copytree(SAMPLE, record.folder, dirs_exist_ok=True)
        return replace(record, kernels=read(SAMPLE).kernels)

    def ask(judge, pair):
        done.append(f"judge {pair.name}")
        assert pair.candidate.is_file() and pair.problem.is_file()
        if pair.name == "interrupts" and done.count("judge interrupts") == 1:
            raise KeyboardInterrupt
        return read(SAMPLE).verdict | VERDICTS.get(pair.name, {})

    monkeypatch.setattr(worker, "compile_into", compile_into)
    monkeypatch.setattr(Judge, "_ask", ask)
    monkeypatch.setattr(run.pool, "warm", lambda gpu: None)
    return done


def problems(tmp_path, *names):
    (folder := tmp_path / "problems").mkdir(exist_ok=True)
    for name in names:
        (folder / f"{name}.py").write_text("def get_inputs(): ...")
    return folder, tmp_path / "out"


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_only_a_right_kernel_that_clears_the_noise_is_kept(steps, tmp_path):
    folder, out = problems(tmp_path, "fast", "noisy", "even", "wrong", "product", "slow_judge")
    summary = extract(folder, out)
    index = json.loads((out / "manifest.json").read_text())["problems"]
    assert {row["folder"]: row["reason"] for row in index} == {
        "kept/fast": "faster",
        "rejected/noisy": "not_faster",
        "rejected/even": "not_faster",
        "rejected/wrong": "refused",
        "rejected/product": "no_triton",
        "failed/slow_judge": "timeout",
    }
    assert all(read(out / row["folder"]).reason == row["reason"] for row in index)
    assert (summary.status, summary.reason) == ("error", "timeout")
    assert [step.split()[0] for step in steps] == ["compile"] * 6 + ["judge"] * 5
    assert ">noisy<" in (out / "speedups.svg").read_text()


def test_a_rerun_repeats_only_failures_and_changes_nothing_else(steps, tmp_path):
    folder, out = problems(tmp_path, "kept", "rejected", "noisy", "slow_judge")
    extract(folder, out)
    (out / "kept/kept/candidate.py").write_text("my edit")
    before = contents(out / "kept") | contents(out / "rejected")
    steps.clear()
    assert extract(folder, out).resumed == 3
    assert steps == ["compile slow_judge", "judge slow_judge"]
    assert before.items() <= contents(out).items()


@pytest.mark.parametrize("options", [{}, {"max_autotune": True}, {"overrides": {"n": 2}}])
def test_a_change_extracts_again_and_keeps_the_old_result(steps, tmp_path, options):
    folder, out = problems(tmp_path, "fast")
    extract(folder, out)
    (out / "kept/fast/notes.txt").write_text("mine")
    if not options:
        (folder / "fast.py").write_text("def get_inputs(): return []")
    assert extract(folder, out, **options).resumed == 0
    assert (out / "earlier/fast.1/notes.txt").read_text() == "mine"
    assert read(out / "kept/fast").key != read(out / "earlier/fast.1").key


def test_an_interrupted_run_compiles_nothing_twice(steps, tmp_path):
    folder, out = problems(tmp_path, "first", "interrupts", "last")
    with pytest.raises(KeyboardInterrupt):
        extract(folder, out, jobs=1)
    (out / "kept/first").rename(out / "pending/first")  # as a kill just after its verdict leaves it
    (out / ".unfinished/last/kernels").mkdir(parents=True)
    del steps[:-1]
    assert extract(folder, out).counts == {"kept": 3, "rejected": 0, "failed": 0}
    assert steps[1:] == ["judge interrupts", "judge last"]
    assert sorted(file.name for file in (out / "kept").iterdir()) == ["first", "interrupts", "last"]


def test_out_of_memory_beside_others_is_tried_again_alone(steps, tmp_path):
    assert extract(*problems(tmp_path, "large", "other"), jobs=2).counts["kept"] == 2
    assert steps[2] == "compile large"


@pytest.mark.parametrize(
    ("name", "reason", "said"),
    [
        ("product", "no_triton", "NO KERNEL WAS EXTRACTED"),
        ("noisy", "none_kept", "NOTHING WAS KEPT"),
    ],
)
def test_an_empty_result_is_loud(steps, tmp_path, name, reason, said):
    summary = extract(*problems(tmp_path, name))
    assert (summary.status, summary.reason) == ("fail", reason) and said in repr(summary)


def test_someone_elses_folder_is_left_alone(steps, tmp_path):
    folder, out = problems(tmp_path, "fast")
    (folder / "manifest.json").write_text('{"name": "mine"}')
    before = contents(folder)
    with pytest.raises(Refusal, match="files of another kind"):
        extract(folder / "fast.py", folder)
    with pytest.raises(Refusal, match="Cannot use"):
        extract(folder, folder / "fast.py" / "out")
    assert contents(folder) == before
    out.mkdir()
    with filelock.FileLock(out / ".lock"), pytest.raises(Refusal, match="Another run"):
        extract(folder, out)


@pytest.mark.parametrize("text", ['{"schema": 1, "na', '{"schema": 2}', "[]"])
def test_a_manifest_that_cannot_be_read_stops_the_run(steps, tmp_path, text):
    folder, out = problems(tmp_path, "fast")
    extract(folder, out)
    (out / "kept/fast/manifest.json").write_text(text)
    with pytest.raises(Refusal, match=r"kept/fast/manifest\.json is no manifest"):
        extract(folder, out)
    assert (out / "kept/fast/manifest.json").read_text() == text


def test_in_real_workers_a_hang_or_a_crash_costs_one_problem(on_cpu, tmp_path):
    folder, out = problems(tmp_path)
    codes = {"crash": "import os; os._exit(7)", "broken_problem": "1 / 0", "timeout": "while 1: 0"}
    for reason, code in codes.items():
        (folder / f"{reason}.py").write_text(f"{code}  # get_inputs")
    summary = extract(folder, out, timeout=4, jobs=3)
    assert {record.name: record.reason for record in summary.records} == {r: r for r in codes}
    assert "ZeroDivisionError" in repr(summary) and summary.counts["failed"] == 3


@pytest.mark.parametrize("options", [{"timeout": 0}, {"jobs": 0}, {"device": "tpu"}])
def test_a_wrong_option_is_refused_before_anything_is_written(tmp_path, options):
    with pytest.raises(Refusal) as caught:
        extract("softmax", tmp_path / "out", **options)
    assert caught.value.reason == "usage" and not (tmp_path / "out").exists()


def test_without_a_gpu_the_command_says_what_it_needs(tmp_path):
    command = [sys.executable, "-m", "harness_min", "extract", "softmax", "--json"]
    done = subprocess.run(command, cwd=tmp_path, env=children.environment(), capture_output=True)
    answer = json.loads(done.stdout)
    assert (done.returncode, answer["reason"]) == (3, "needs_gpu")
    assert "NVIDIA GPU" in answer["message"] and str(run.RECORDED) in answer["message"]
    assert not list(tmp_path.iterdir())
