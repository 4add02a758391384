"""The relay, from a first prompt to the site's page. The judge and the replies are scripted."""

import json
import shutil
from types import SimpleNamespace

import pytest

from benchmarks.real_runs import export, final, plain, relay, summary
from docs.theme.pages import real_runs
from docs.theme.pages.context import Context
from docs.theme.recording.notebooks import ROOT
from harness_min import kernels, loop
from harness_min.course.real_runs import rounds
from harness_min.loop.report import chart
from tests.loop.scripted import ScriptedJudge, kernel, side

PROBLEM = (kernels.ROOT / "add/model.py").read_text()
WRONG = kernel(1, 'REASON = "low_precision"')


def reply(source, status="continue"):
    return f"```python\n{source}\n```\nIDEA: a <b>bold</b> one\nSTATUS: {status}\n"


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.setenv("HARNESS_MIN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(chart, "speedups", lambda experiments: "")
    monkeypatch.setattr(relay, "_Prebuilt", lambda device: ScriptedJudge())
    (problem := tmp_path / "level1/7_Add.py").parent.mkdir()
    problem.write_text(PROBLEM)
    relay.start(tmp_path / "first", problem, "Scripted GPU")
    return tmp_path / "first"


def play(run, *replies):
    for number, text in enumerate(replies, len(run.played()) + 1):
        assert run.prompt(number).exists()
        run.reply(number).write_text(text)
        relay.advance(run)


def test_a_study_goes_from_prompts_to_replays_figures_and_a_page(study, tmp_path, monkeypatch):
    helped, alone = relay.runs(study)
    assert "## Skill" in helped.prompt(1).read_text()
    assert "## Skill" not in alone.prompt(1).read_text()
    play(helped, reply(kernel(4), "done"), reply(kernel(2)), "No code.")
    monkeypatch.setattr(export, "FOLDER", tmp_path / real_runs.FOLDER)
    monkeypatch.setattr(export, "results", SimpleNamespace(FOLDER=tmp_path))
    export.export(study)
    assert [file.parent.name for file in export.FOLDER.rglob("history.json")] == ["with_skills"]
    assert not (tmp_path / "real_runs.json").exists()
    play(alone, reply(WRONG), reply(kernel(8)), reply(kernel(5)))
    assert [e.outcome for e in helped.played()] == ["promoted", "promoted", "no_code"]
    assert "low_precision" in alone.prompt(2).read_text() and not alone.prompt(4).exists()

    def race(problem, candidates, *_, **__):
        verdict, _ = ScriptedJudge().run(problem, candidates[0], candidates[1:])
        verdict.sides.append(side("torch.compile", "compiled", 6))
        return verdict, {}

    monkeypatch.setattr(final, "race", race)
    final.time(helped.folder.parent)
    plain.file(alone, 1).write_text('{"1e-2": true, "1e-4": false}')
    export.export(study)

    figures = json.loads((tmp_path / "real_runs.json").read_text())["first"]
    assert figures["skills_gain"]["mean"] == pytest.approx(2.5)
    assert figures["with_skills"]["vs_compiled"]["mean"] == pytest.approx(3)
    without = figures["without_skills"]
    assert (without["right_at_first"]["count"], without["right_at_end"]["count"]) == (0, 1)
    assert without["allclose_accepts"] == {"1e-2": 1, "1e-4": 0}

    shipped = export.FOLDER / "first" / alone.name
    first, _, last = rounds(shipped)
    assert (first.verdict.reason, first.words, last.outcome) == ("low_precision", "", "promoted")
    assert first.file.read_text().strip() == WRONG.strip()
    assert (shipped / "reply-1.txt").read_text() == reply(WRONG)
    assert "def get_inputs" not in (shipped / "prompt-2.txt").read_text()
    root = loop.init(tmp_path / "again", tmp_path / "level1/7_Add.py", climb=True).root
    again = loop.optimize(root, f"replay:{shipped}", judge=ScriptedJudge())
    assert [e.outcome for e in again.experiments] == ["failed", "promoted", "promoted"]

    (tmp_path / "docs").symlink_to(ROOT / "docs")
    context = Context(tmp_path, "en", "")
    page = real_runs.study(context, "first", "guide/real-runs.md")
    link = f"runs/first/{alone.name}/reply-3.txt"
    assert f"(../{link})" in page and link in real_runs.files(context) and "<b>" not in page
    assert "<b>" not in real_runs.quoted(first.reply)
    first_try = str(real_runs.figures(context, figures)).splitlines()[2].split("|")
    assert [cell.strip()[:6] for cell in first_try[2:4]] == ["0 of 1", "1 of 1"]


def test_a_reply_to_another_prompt_is_not_played(study):
    run = relay.runs(study)[0]
    run.prompt(1).write_text("An older prompt.")
    with pytest.raises(loop.WorkspaceError, match="another prompt"):
        play(run, reply(kernel(4)))


def test_a_round_that_was_killed_on_another_machine_is_played_as_the_models(study, tmp_path):
    run = relay.runs(study)[0]
    shutil.rmtree(tmp_path / "cache")
    loop.Workspace(run.root).candidate.write_text(f"{kernel(4)}\n")
    play(run, reply(kernel(4)))
    assert [e.round for e in loop.Workspace(run.root).experiments] == [1]


def test_plain_allclose_is_given_both_tolerances(tmp_path):
    (problem := tmp_path / "model.py").write_text(PROBLEM.replace("2**26", "64"))

    def accepts(result):
        body = f"class ModelNew(Model):\n    def forward(self, x, y):\n        return {result}\n"
        (candidate := tmp_path / "new.py").write_text(PROBLEM + body)
        return list(plain.accepts(problem, candidate, "cpu").values())

    assert accepts("x + y") == [True, True]
    assert accepts("x + y + 1e-3") == [True, False]
    assert accepts("x - y") == accepts("undefined") == [False, False]


def test_wilsons_interval():
    assert summary.share(16, 16)["low"] == pytest.approx(0.806, abs=0.001)
    half = summary.share(8, 16)
    assert (half["low"], half["high"]) == pytest.approx((0.280, 0.720), abs=0.001)
