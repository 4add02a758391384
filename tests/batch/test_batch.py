import json
import shutil

import filelock
import pytest

from harness_min.batch.pairs import find_pairs
from harness_min.batch.run import run
from harness_min.batch.summary import Summary
from harness_min.judge.verdict import Refusal
from harness_min.kernels import ROOT


@pytest.fixture
def folders(tmp_path):
    problems, candidates = tmp_path / "level1", tmp_path / "run"
    problems.mkdir(), candidates.mkdir()
    for name in ("1_right.py", "2_wrong.py", "3_alone.py"):
        shutil.copy(ROOT / "add/model.py", problems / name)
    shutil.copy(ROOT / "add/cuda_1_scalar.py", candidates / "1_right.py")
    shutil.copy(ROOT / "add/model.py", candidates / "level_1_problem_2_sample_0_kernel.py")
    return problems, candidates


def test_files_pair_by_name_or_as_kernelbench_names_them(folders):
    pairs, alone = find_pairs(*folders)
    assert [pair.name for pair in pairs] == ["1_right.py", "2_wrong.py"]
    assert alone == ["3_alone.py"]


def test_run_resumes_and_judges_again_only_what_changed(folders, tmp_path):
    out, steps = tmp_path / "out.jsonl", []
    first = run("check", *folders, out, {}, progress=lambda *step: steps.append(step))
    assert [record["reason"] for record in first.records] == ["ok", "no_kernel"]
    assert first.fast_p == {0: pytest.approx(1 / 3)} and steps == [(0, 2), (1, 2), (2, 2)]
    before = out.read_text()
    out.write_text(before + '{"schema": 1, "sta')  # as a killed run leaves it
    shutil.copy(ROOT / "add/cuda_2_float4.py", folders[1] / "level_1_problem_2_sample_0_kernel.py")
    second = run("check", *folders, out, {})
    assert (second.resumed, second.status) == (1, "pass")
    assert second.records[0]["seed"] == first.records[0]["seed"]
    assert out.read_text().startswith(before)
    assert json.loads(out.read_text().splitlines()[-1])["task"] == "2_wrong.py"


def test_problem_that_kills_the_judge_costs_one_verdict(folders, tmp_path):
    (folders[0] / "1_right.py").write_text("import os; os._exit(1)  # get_inputs")
    summary = run("check", *folders, tmp_path / "out.jsonl", {"allow_library": True})
    assert [record["reason"] for record in summary.records] == ["broken_problem", "ok"]


def test_someone_elses_file_is_not_written_to(folders, tmp_path):
    (out := tmp_path / "notes.txt").write_text("my notes")
    with pytest.raises(Refusal, match="is no verdict"):
        run("check", *folders, out, {})
    assert out.read_text() == "my notes"
    with filelock.FileLock(f"{out}.lock"), pytest.raises(Refusal, match="Another run"):
        run("check", *folders, out, {})


def test_fast_p_counts_right_and_faster_over_all_problems():
    records = [
        {"task": "a", "status": "pass", "speedup": 2.5},
        {"task": "b", "status": "pass", "speedup": 0.8},
        {"task": "c", "status": "pass", "speedup": 1.2},
        {"task": "c", "status": "fail", "speedup": None},
    ]
    scores = Summary("bench", records, ["d"], 0).fast_p
    assert (scores[0], scores[1], scores[2]) == (2.5 / 4, 1.5 / 4, 1 / 4)


@pytest.mark.gpu
@pytest.mark.alone
def test_bench_over_folders(folders, tmp_path):
    summary = run("bench", *folders, tmp_path / "out.jsonl", {"overrides": {"n": 2**22}})
    assert summary.records[0]["speedup"] > 0 and summary.fast_p[0] == pytest.approx(1 / 3)
