"""Files that version 0.1.0 wrote open whole. Never edit or remake stored/.

That version's own commands made them all: bench.jsonl, exam_timed/ and extracted/ on an H200 that
was busy with other work, so their times are no measurement to quote. Workspaces are in tests/loop.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from harness_min import Verdict, extract
from harness_min.cli.main import app
from harness_min.course.exam.sitting import Sitting
from harness_min.extract.store import Store

ROOT = Path(__file__).parents[2]
STORED = Path(__file__).with_name("stored")


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.delenv("HARNESS_MIN_LANG", raising=False)
    return shutil.copytree(STORED, tmp_path / "stored")


def run(*words):
    return CliRunner().invoke(app, [*map(str, words)])


def lost(old, new, where=""):
    """List what `old` holds and `new` does not. `new` may hold more fields."""
    if isinstance(old, dict) and isinstance(new, dict):
        pairs = [(key, value, new.get(key, ...)) for key, value in old.items()]
    elif isinstance(old, list) and isinstance(new, list | tuple) and len(old) == len(new):
        pairs = zip(range(len(old)), old, new, strict=True)
    else:
        return [] if old == new else [f"{where}: {old!r} became {new!r}"]
    return [fault for key, a, b in pairs for fault in lost(a, b, f"{where}/{key}")]


def test_a_lost_field_is_noticed_and_a_new_one_is_not():
    assert lost({"a": [{"b": None}]}, {"a": [{"b": None, "c": 1}]}) == []
    assert len(lost({"a": [{"b": None}], "d": [1]}, {"a": [{}], "d": []})) == 2


@pytest.mark.parametrize("file", sorted(STORED.glob("batch/*.jsonl")), ids=lambda file: file.name)
def test_each_verdict_of_a_batch_file_reads_whole(file):
    lines = [json.loads(line) for line in file.read_text("utf-8").splitlines()]
    assert sorted(line["status"] for line in lines) == ["fail", "pass"]
    for line in lines:
        verdict = Verdict.from_dict(line)
        own = {key: value for key, value in line.items() if key not in ("task", "key", "schema")}
        assert lost(own, json.loads(verdict.to_json())) == []
        assert line["message"] in str(verdict)


def test_a_batch_goes_on_in_its_old_file(stored):
    batch = stored / "batch"
    out = batch / "check.jsonl"
    result = run("check", batch / "problems", batch / "candidates", "--out", out, "--json")
    # The old pass is judged again, not kept: its kernel ignores strides, which 0.1.0 never tried.
    summary, new = json.loads(result.stdout), out.read_text("utf-8").splitlines()[2:]
    assert [json.loads(line)["reason"] for line in new] == ["wrong_in_other_layout", "wrong_values"]
    assert (summary["fast_p"], summary["fast_p_as_declared"]) == ({"0": 0}, {"0": 0.5})
    assert out.read_bytes().startswith((STORED / "batch/check.jsonl").read_bytes())


def test_an_exam_keeps_its_attempts_and_its_pass(stored):
    pytest.importorskip("triton")
    before = json.loads((stored / "exam/exam.json").read_bytes())
    sitting = Sitting.open(stored / "exam")
    assert [attempt.reason for attempt in sitting.attempts] == ["unwritten_output", "ok"]

    result = run("exam", "grade", stored / "exam")
    assert result.exit_code == 0 and "at attempt 2" in result.output
    after = json.loads((stored / "exam/exam.json").read_bytes())
    assert after["attempts"].pop()["right"]
    del before["format"]
    assert lost(before, after) == []


def test_an_exam_keeps_its_speed():
    [attempt] = json.loads((STORED / "exam_timed/exam.json").read_bytes())["attempts"]
    best = Sitting.open(STORED / "exam_timed").best
    assert best.passes and best.speed == attempt["speed"] > 0


@pytest.mark.parametrize(("name", "kernels"), [("kept/gate", 1), ("rejected/product", 0)])
def test_an_extracted_problem_reads_whole(name, kernels):
    folder = STORED / "extracted" / name
    record, before = extract.read(folder), json.loads((folder / "manifest.json").read_bytes())
    del before["schema"]
    assert lost(before, record.to_dict()) == [] and len(record.kernels) == kernels
    for kernel in record.kernels:
        assert f"def {kernel.name}" in record.source(kernel) and kernel.name in record.ptx(kernel)
        assert record.timed().speedup == before["verdict"]["sides"][0]["speedup"]


def test_a_new_extraction_takes_up_an_old_folder_and_moves_nothing(stored):
    folder = stored / "extracted"
    with Store(folder).open():
        index = json.loads((folder / "manifest.json").read_bytes())["problems"]
    before = json.loads((STORED / "extracted/manifest.json").read_bytes())["problems"]
    assert len(before) == 2 and lost(before, index) == []
    for file in STORED.glob("extracted/*/*/**/*.*"):
        assert (stored / file.relative_to(STORED)).read_bytes() == file.read_bytes()


def test_answers_keep_their_grades_their_text_and_their_hints(stored):
    answers = stored / "my_answers"
    hint = run("hint", "--answers", answers)  # two were shown already, for the next step
    assert hint.output.startswith("03_count") and "Hint 3 of 3" in hint.output

    names = sorted(file.stem for file in answers.glob("*.py"))
    command = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", f"--answers={answers}"]
    command += [f"exercises/{name}" for name in names]
    report = subprocess.run(command, cwd=ROOT, capture_output=True, encoding="utf-8").stdout
    for mark, name in zip(("[x]", "[!]", "[ ]"), names, strict=True):
        assert f"{mark} {name}" in report
        assert (answers / f"{name}.py").read_bytes() == (
            STORED / f"my_answers/{name}.py"
        ).read_bytes()
