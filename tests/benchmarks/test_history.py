"""How a tuning history gets its verdicts. The GPU and its times are scripted stand-ins."""

import json
import math

import pytest
import torch

from benchmarks import history
from harness_min import Verdict, check, loop
from harness_min.backends import devices, interpreter
from harness_min.judge.verdict import Timed
from harness_min.loop.agents.replay import Replay

SHIPPED = sorted(history.FOLDER.glob("*/history.json"))


@pytest.fixture
def file(monkeypatch, tmp_path):
    """A history of three steps. Each step's file holds the reason that the judge will give."""

    def bench(problem, candidate, device):
        reason = candidate.read_text()
        sides = [Timed("step", "candidate", 2.0, (1.9, 2.1), 1.5, (1.4, 1.6), 12)]
        verdict = Verdict("bench", reason, f"Scripted for {candidate}.", problem, str(candidate))
        verdict.sides, verdict.versions = sides * (reason == "ok"), {"torch": "scripted"}
        return verdict

    monkeypatch.setattr(history, "bench", bench)
    monkeypatch.setattr(history, "FOLDER", tmp_path)
    monkeypatch.setattr(devices, "choose", lambda wanted: torch.device("cpu"))
    monkeypatch.setattr(devices, "name", lambda device: "a scripted GPU")
    (folder := tmp_path / "trial").mkdir()
    steps = []
    for name, reason in {"a.py": "ok", "b.py": "wrong_values", "c.py": "ok"}.items():
        (folder / name).write_text(reason)
        steps.append({"file": name, "idea": "An idea.", "prediction": "A guess."})
    file = folder / "history.json"
    file.write_text(json.dumps({"schema": 1, "problem": "relu", "steps": steps}))
    return file


def reasons(file):
    return [step.get("verdict", {}).get("reason") for step in history.read(file)["steps"]]


def refusal(capsys):
    with pytest.raises(SystemExit, match="2"):
        history.main(["trial"])
    return capsys.readouterr().err


def test_a_failure_is_kept_like_a_pass(file):
    assert history.main(["trial"]) == 0
    stored = history.read(file)
    assert reasons(file) == ["ok", "wrong_values", "ok"]
    assert (stored["gpu"], stored["versions"]) == ("a scripted GPU", {"torch": "scripted"})
    assert Verdict.from_dict(stored["steps"][0]["verdict"]).candidate_ms == 2.0
    assert str(file.parent) not in file.read_text()


def test_a_verdict_is_never_replaced(file):
    history.main(["trial"])
    before = file.read_text()
    (file.parent / "b.py").write_text("ok")
    assert history.main(["trial"]) == 0 and file.read_text() == before


def test_a_step_that_was_not_judged_stops_the_run_and_loses_nothing(file, capsys):
    (file.parent / "b.py").write_text("out_of_memory")
    assert "b.py was not judged (out_of_memory)" in refusal(capsys)
    assert reasons(file) == ["ok", None, None]
    (file.parent / "b.py").write_text("ok")
    assert history.main(["trial"]) == 0 and reasons(file) == ["ok"] * 3


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"gpu": "another GPU"}, "timed on another GPU, and this is a scripted GPU"),
        ({"schema": 2}, "has schema 2"),
        ({"problem": None}, 'names no "problem"'),
        ({"steps": 3}, 'no list of "steps"'),
        ({"steps": [{"file": "a.py", "idea": "An idea."}]}, 'Step 1 has no "prediction"'),
        ({"steps": [{"file": "d.py", "idea": "x", "prediction": "y"}]}, "names d.py"),
    ],
)
def test_a_bad_history_is_refused_and_left_alone(file, capsys, change, message):
    file.write_text(text := json.dumps(json.loads(file.read_text()) | change))
    assert message in refusal(capsys) and file.read_text() == text


@pytest.fixture
def workspace(tmp_path):
    loop.init(folder := tmp_path / "mine", "add", start="add/cuda_1_scalar.py")
    return folder


class Scripted(loop.Judge):
    """Passes everything, at the same made-up time."""

    def gpu(self):
        return "a scripted GPU"

    def run(self, problem, candidate, against, **options):
        verdict = Verdict("bench", "ok", "", str(problem), str(candidate), self.gpu())
        roles = {str(candidate): "candidate", "reference (eager)": "reference"}
        verdict.sides = [Timed(n, r, 2, (1.9, 2.1), 1, (0.9, 1.1), 12) for n, r in roles.items()]
        return verdict, ""


def test_a_workspace_becomes_a_history_that_replays(file, workspace, capsys):
    logged = loop.log(workspace, idea="Start.", prediction="2 ms.", lesson="Hm.", judge=Scripted())
    assert history.main(["new", "--from", str(workspace)]) == 0
    (step,) = history.read(history.FOLDER / "new/history.json")["steps"]
    assert step["verdict"] == json.loads(logged.verdict.to_json()) and step["outcome"] == "baseline"
    (played,) = Replay(str(history.FOLDER / "new"), loop.Workspace(workspace)).steps
    assert (played.files, played.note) == (logged.candidate, logged.note)
    with pytest.raises(SystemExit, match="2"):
        history.main(["new", "--from", str(workspace)])
    assert "exists" in capsys.readouterr().err


@pytest.mark.parametrize(("name", "words"), [("new", "was timed"), ("../new", "letters")])
def test_an_export_that_is_refused_writes_nothing(file, workspace, capsys, name, words):
    with pytest.raises(SystemExit, match="2"):
        history.main([name, "--from", str(workspace)])
    assert words in capsys.readouterr().err and not (history.FOLDER / name).exists()


def test_damaged_json_is_named(file, capsys):
    file.write_text("{")
    assert "history.json cannot be read" in refusal(capsys)


@pytest.mark.parametrize("shipped", SHIPPED, ids=lambda file: file.parent.name)
def test_a_shipped_history_is_complete_and_keeps_its_dead_ends(shipped):
    stored = history.read(shipped)
    files = sorted(str(file.relative_to(shipped.parent)) for file in shipped.parent.rglob("*.py"))
    assert [step["file"] for step in stored["steps"]] == files
    verdicts = [Verdict.from_dict(step["verdict"]) for step in stored["steps"]]
    assert {verdict.device for verdict in verdicts} == {stored["gpu"]}
    assert all(v.candidate.endswith(name) for v, name in zip(verdicts, files, strict=True))
    times = [verdict.candidate_ms if verdict.passed else math.inf for verdict in verdicts]
    assert times != sorted(times, reverse=True), "every step gained"


@pytest.mark.skipif(not interpreter.installed(), reason="Triton is not installed")
@pytest.mark.parametrize("shipped", SHIPPED, ids=lambda file: file.parent.name)
def test_the_cpu_agrees_with_each_recorded_verdict(shipped):
    stored = history.read(shipped)
    for step in stored["steps"]:
        verdict = check(stored["problem"], shipped.parent / step["file"], device="cpu")
        hopper = "wgmma.mma_async" in (shipped.parent / step["file"]).read_text()
        assert verdict.status == ("unknown" if hopper else step["verdict"]["status"]), verdict
