import json
import shutil

import filelock
import pytest

from harness_min.batch import process, results
from harness_min.batch.pairs import Pairing, find_pairs
from harness_min.batch.run import run
from harness_min.batch.summary import Summary
from harness_min.judge.verdict import Refusal, Verdict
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
    found = find_pairs(*folders)
    assert [pair.name for pair in found.pairs] == ["1_right.py", "2_wrong.py"]
    assert found.without_candidate == ["3_alone.py"]


def test_no_problem_is_left_out_in_silence(folders, tmp_path):
    problems, candidates = folders
    source = (problems / "1_right.py").read_text()
    (tmp_path / "more").mkdir()
    (problems / "linked").symlink_to(tmp_path / "more")
    (problems / "circle").symlink_to(problems)
    (problems / "gone.py").symlink_to("nowhere")
    (problems / ".ipynb_checkpoints").mkdir()
    (problems / "wide.py").write_text(source, encoding="utf-16")
    files = dict.fromkeys(("SHOUTED.PY", "linked/a.py", ".ipynb_checkpoints/a.py"), source)
    files |= {"typo.py": source.replace("get_inputs", "get_input"), "tool.py": "print(1)"}
    files |= {"derived.py": "from common import *", "common.py": "def get_inputs(): ..."}
    for name, content in files.items():
        (problems / name).write_text(content)
    for name in ("SHOUTED.py", "wide.py", "common.py", "stray.py"):
        (candidates / name).write_text("import common")
    found = find_pairs(*folders)
    assert {pair.name for pair in found.pairs} - {"1_right.py", "2_wrong.py"} == {
        "SHOUTED.PY",
        "wide.py",
    }
    assert found.without_candidate == [
        "3_alone.py",
        "derived.py",
        "gone.py",
        "linked/a.py",
        "typo.py",
    ]
    assert (found.helpers, found.unmatched) == (["common.py", "tool.py"], ["stray.py"])
    assert all(name in repr(Summary("check", [], found, 0)) for name in ("tool.py", "stray.py"))


@pytest.fixture
def judged(folders, tmp_path, monkeypatch):
    """Run the batch under a judge that gives one reason; say if the first pair was judged."""

    def judged(reason="ok", message="", during=lambda: None):
        asked = []

        def ask(self, pair):
            asked.append(pair.name), during()
            return Verdict("check", reason, message).to_dict()

        monkeypatch.setattr(process.Judge, "_ask", ask)
        run("check", *folders, tmp_path / "out.jsonl", {})
        return "1_right.py" in asked

    return judged


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("name", ["helper.py", "csrc/kernel.cu", "csrc/header.cuh", "later.py"])
def test_a_verdict_falls_with_any_file_that_its_scripts_name(folders, judged, side, name):
    folder = folders[side]
    (folder / "csrc").mkdir()
    with (folder / "1_right.py").open("a") as script:
        script.write("import helper, later\n")
    (folder / "helper.py").write_text("source = open('csrc/kernel.cu')")
    (folder / "csrc/kernel.cu").write_text('#include "header.cuh"')
    (folder / "csrc/header.cuh").touch()
    assert judged()
    (folder / "unrelated.txt").touch()
    assert not judged()
    (folder / name).write_text("# changed")
    assert judged()


def test_a_file_saved_during_its_verdict_is_judged_again(folders, judged):
    before = (file := folders[1] / "1_right.py").read_text()
    judged(during=lambda: file.write_text("other"))
    file.write_text(before)
    assert judged()


@pytest.mark.parametrize(
    ("reason", "message", "again"),
    [
        ("timeout", "", True),
        ("crash", "", True),
        ("exception", "ModuleNotFoundError: No module named 'einops'", True),
        ("exception", "ZeroDivisionError", False),
        ("race", "", False),
    ],
)
def test_a_failure_that_may_be_the_machines_is_tried_again(judged, reason, message, again):
    assert judged(reason, message) and judged() == again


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


def test_a_pass_falls_with_a_file_that_only_running_the_candidate_reveals(folders, tmp_path):
    (folders[1] / "level_1_problem_2_sample_0_kernel.py").unlink()
    (sign := tmp_path / "sign").write_text("+")
    source = (file := folders[1] / "1_right.py").read_text()
    file.write_text(source.replace("] + y[i]", f'] """ + open({str(sign)!r}).read() + """ y[i]'))
    assert [run("check", *folders, tmp_path / "out", {}).resumed for _ in range(2)] == [0, 1]
    sign.write_text("-")
    assert run("check", *folders, tmp_path / "out", {}).records[0]["reason"] == "wrong_values"


def test_problem_that_kills_the_judge_costs_one_verdict(folders, tmp_path):
    (folders[0] / "1_right.py").write_text("import os; os._exit(1)  # get_inputs")
    summary = run("check", *folders, tmp_path / "out.jsonl", {"allow_library": True})
    assert [record["reason"] for record in summary.records] == ["broken_problem", "ok"]


def test_someone_elses_file_is_not_written_to(folders, tmp_path):
    (out := tmp_path / "notes.txt").write_text("my notes")
    with pytest.raises(Refusal, match="is no verdict"):
        run("check", *folders, out, {})
    with pytest.raises(Refusal, match="Is a directory"):
        run("check", *folders, folders[1], {})
    with results.opened(tmp_path / "out.jsonl"):
        pass
    assert out.read_text() == "my notes" and not list(tmp_path.glob("*.lock"))
    out = tmp_path / "out.jsonl"
    with filelock.FileLock(f"{out}.lock"), pytest.raises(Refusal, match="Another run"):
        run("check", *folders, out, {})


def test_fast_p_counts_right_and_faster_over_all_problems():
    records = [
        {"task": "a", "reason": "ok", "speedup": 2.5},
        {"task": "b", "reason": "ok", "speedup": 0.8},
        {"task": "c", "reason": "ok", "speedup": 1.2},
        {"task": "c", "reason": "race", "speedup": None},
    ]
    scores = Summary("bench", records, Pairing(without_candidate=["d"]), 0).fast_p
    assert (scores[0], scores[1], scores[2]) == (2.5 / 4, 1.5 / 4, 1 / 4)


@pytest.mark.parametrize(("command", "asked"), [("check", 2), ("bench", 3)])
def test_the_score_is_given_in_general_and_as_declared(
    folders, tmp_path, monkeypatch, command, asked
):
    def ask(self, pair):
        right = pair.name == "1_right.py" or self._options.get("as_declared")
        verdict = Verdict(command, "ok" if right else "wrong_at_other_size", "").to_dict()
        return verdict | ({"speedup": 3.0} if right and command == "bench" else {})

    monkeypatch.setattr(process.Judge, "_ask", ask)
    for _ in range(2):
        summary = run(command, *folders, out := tmp_path / "out.jsonl", {})
        assert set(summary.fast_p.values()) == {1 / 3} and summary.status == "fail"
        assert set(summary.fast_p_as_declared.values()) == {2 / 3}
        assert len(out.read_text().splitlines()) == asked
    assert "In general:  fast_0 = 0.33" in repr(summary)
    assert "As declared: fast_0 = 0.67" in repr(summary)
    narrow = run(command, *folders, out, {"as_declared": True})
    assert narrow.status == "pass" and "In general" not in repr(narrow)


@pytest.mark.gpu
@pytest.mark.alone
def test_bench_over_folders(folders, tmp_path):
    summary = run("bench", *folders, tmp_path / "out.jsonl", {"overrides": {"n": 2**22}})
    assert summary.records[0]["speedup"] > 0 and summary.fast_p[0] == pytest.approx(1 / 3)
