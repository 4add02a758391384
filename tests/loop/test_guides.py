"""The guide pages' examples run, and their tables are complete."""

import re
import shlex
from pathlib import Path

import pytest

from harness_min import loop

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language, lang="en"):
    text = (DOCS / lang / f"guide/{page}.md").read_text("utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


@pytest.mark.parametrize("page", ["own-operator", "workspace", "optimize", "models", "batches"])
def test_both_languages_show_the_same_code(page):
    assert blocks(page, r"\w+") == blocks(page, r"\w+", "zh") != []


@pytest.mark.parametrize("lang", ["en", "zh"])
def test_every_outcome_is_explained(lang):
    text = (DOCS / lang / "guide/optimize.md").read_text("utf-8")
    assert [outcome for outcome in loop.OUTCOMES if f"`{outcome}`" not in text] == []


def test_the_how_to_from_the_problem_to_the_last_measurement(tmp_path, monkeypatch, cli):
    pytest.importorskip("triton")
    monkeypatch.chdir(tmp_path)
    problem, candidate = blocks("own-operator", "python")
    init, log, optimize, bench = (shlex.split(b)[1:] for b in blocks("own-operator", "bash"))
    Path("bias_silu.py").write_text(problem)
    assert cli(*init)[0] == 0
    Path("bias_silu/solution/model_new.py").write_text(candidate)
    assert cli(*log)[0] == 0
    optimize[optimize.index("--agent") + 1] = "echo STATUS: done"
    code, out, _ = cli(*optimize)
    assert code == 0 and "Stopped (done)" in out
    assert "Right in all" in cli(*bench)[1]


@pytest.mark.parametrize(("page", "folder"), [("workspace", "softmax"), ("optimize", "add")])
def test_the_python_examples(tmp_path, monkeypatch, page, folder):
    pytest.importorskip("triton")
    monkeypatch.chdir(tmp_path)
    exec(*blocks(page, "python"), {})
    assert loop.Workspace(folder).best.number == 1
