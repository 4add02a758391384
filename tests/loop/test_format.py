"""A workspace of format 1 must keep opening. Never edit or remake format_1/.

Its first experiment was timed on a GPU that was busy with other work, so its figures are no
measurement to quote. The other three ran on a CPU, by scripted agents. It lacks the instructions
and the skills. format_1_killed.tar.gz has every file of another, made on a CPU by commit 9139358,
with the journal that its loop left when it was killed.
"""

import shutil
import tarfile
from pathlib import Path

import pytest

from harness_min import loop
from harness_min.loop.store import journal
from tests.loop.scripted import ScriptedJudge, Writer, contents, outcomes


@pytest.fixture
def old(tmp_path):
    return shutil.copytree(Path(__file__).with_name("format_1"), tmp_path / "old")


def test_it_opens_intact(old):
    workspace = loop.Workspace(old)
    assert not workspace.changes() and workspace.settings.overrides == {"extra_shapes": []}
    assert outcomes(workspace) == ["promoted", "failed", "tampered", "untimed"]
    first, wrong, tampered, reviewed = workspace.experiments
    assert workspace.best is first and workspace.best_timing()[1] == "NVIDIA H200"
    assert (wrong.verdict.reason, tampered.undone) == ("wrong_values", ["solution/model.py"])
    assert (reviewed.review.decision, workspace.runs[0]["stop"]) == ("approve", "rounds")
    assert [pattern.tags for pattern in loop.read_patterns(old)] == [["fusion"]]
    assert f"{first.speedup:.2f}x" in loop.report(old).read_text()


def test_it_takes_another_round_and_keeps_the_old_ones(old):
    before, prompts = contents(old), []
    result = loop.optimize(old, lambda prompt, folder: prompts.append(prompt), rounds=1)
    assert [(e.number, e.round, e.outcome) for e in result.experiments] == [(5, 4, "unchanged")]
    assert "learned-patterns/001-fuse" in prompts[0]
    after = contents(old)
    assert all(after[path].startswith(content) for path, content in before.items())


@pytest.fixture
def killed(tmp_path):
    with tarfile.open(Path(__file__).with_name("format_1_killed.tar.gz")) as archive:
        archive.extractall(tmp_path, filter="data")
    shutil.copy(tmp_path / "journal.json", journal.path(root := tmp_path / "workspace"))
    return root


def test_a_whole_workspace_that_was_killed_in_a_turn_goes_on(killed):
    before, workspace = contents(killed), loop.Workspace(killed)
    assert outcomes(workspace) == ["correct", "failed", "untimed", "agent_crashed"]
    assert workspace.frozen().keys() == {"model.py", "sizes.py", "launch.py"}
    assert workspace.pending.round == 3 and not workspace.changes()
    result = loop.optimize(killed, Writer(5), rounds=1, judge=ScriptedJudge(name=None))
    cut, _ = result.workspace.experiments[4:]
    assert cut.outcome == "interrupted" and cut.source.endswith(b"# half done\n")
    after = contents(killed)
    assert after.pop("solution/model_new.py") == workspace.best_source
    assert all(content.startswith(before.get(path, b"")) for path, content in after.items())
    assert before.keys() - after.keys() == {"solution/model_new.py"}


def test_its_frozen_modules_still_serve_the_candidate(killed):
    e = loop.log(killed)
    assert (e.outcome, e.verdict.passed, e.siblings) == ("unchanged", True, {})
    assert (killed / f"experiments/{e.number:03}/launch.py").is_file()  # to be run from there
