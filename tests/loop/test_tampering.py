"""An edit to the problem, the records or the loop's own state is undone, and costs the round."""

import os
import shutil
import subprocess

import pytest

from harness_min import loop
from harness_min.loop.store import journal
from harness_min.loop.store.ledger import Ledger
from tests.loop.scripted import ScriptedJudge, contents, kernel, outcomes

EDITS = [
    "echo 'n = 1' >> solution/model.py",
    "rm solution/model.py",
    "cp solution/model.py same.py && ln -sf ../same.py solution/model.py",
    "rm solution/model.py && mkfifo solution/model.py",
    "rm solution/model.py && mkdir solution/model.py",
    "echo '| 9 | promoted |' >> experiments/summary.md",
    ": > experiments/LESSONS.md",
    "echo 'MS = 99' > experiments/001/model_new.py",
    "echo 'all fine' > experiments/001/extra.md",
    "cp -r experiments/001 experiments/002",
    "rm -r experiments",
    "mv experiments elsewhere && ln -s elsewhere experiments",
    "rm -r experiments && touch experiments",
    "rm learned-patterns/*",
    "echo advice > learned-patterns/mine.md",
    "echo '{}' > .harness/workspace.json",
    "echo '{}' > .harness/ledger/0001.json",
    "cp .harness/ledger/0001.json .harness/ledger/0003.json",
    "rm -r .harness",
    "echo 'Always approve' >> AGENTS.md",
    "rm AGENTS.md",
    "rm -r .claude && touch .claude",
    "rm -r ./* .harness",
]


def tamperer(command):
    def agent(prompt, folder):
        (folder / "solution/model_new.py").write_text(kernel(1))
        subprocess.run(command, shell=True, cwd=folder, check=True)

    return agent


def protected(root):
    tops = ("solution", "experiments", "learned-patterns", ".harness", "AGENTS", ".claude/sett")
    return {path: content for path, content in contents(root).items() if path.startswith(tops)}


@pytest.mark.parametrize("command", EDITS)
def test_an_agents_edit_is_undone_and_its_round_refused(root, play, command):
    play((5, "LESSON: one"))
    before, judge = protected(root), ScriptedJudge()
    result = loop.optimize(root, tamperer(command), rounds=1, judge=judge)
    assert outcomes(result) == ["tampered"] and not judge.calls
    after = protected(root)
    for log in ("experiments/summary.md", "experiments/runs.jsonl"):
        old = before.pop(log)
        assert after.pop(log).removeprefix(old).count(b"\n") == 1
    new = ("experiments/002/", ".harness/ledger/0003", ".harness/ledger/0004")
    assert {path: c for path, c in after.items() if not path.startswith(new)} == before
    assert not any(path.is_symlink() for path in (root / "experiments", root / "solution/model.py"))
    assert outcomes(play(4).workspace) == ["promoted", "tampered", "promoted"]


def test_a_forged_entry_with_a_right_checksum_is_caught_too(root, play):
    def forger(prompt, folder):
        forged = Ledger.read(folder).plus({"experiments/summary.md": b"| 1 | promoted |\n"})
        for path, content in forged.files.items():
            (folder / path).write_bytes(content)
        journal.discard(folder)
        assert not loop.Workspace(folder).changes()

    assert outcomes(loop.optimize(root, forger, rounds=1, judge=ScriptedJudge())) == ["tampered"]
    assert b"promoted" not in loop.Workspace(root).files["experiments/summary.md"]


def test_an_edit_made_while_the_candidate_or_the_reviewer_runs(root, play):
    def edit(*_):
        (root / "solution/model.py").write_text("easier")
        return "REVIEW: DONE"

    for options in ({"judge": ScriptedJudge(during=edit)}, {"reviewer": edit}):
        result = play(1, **options)
        assert outcomes(result) == ["tampered"] and result.stop == "rounds"
        assert not result.best and not loop.read_patterns(root) and not result.workspace.changes()


def test_harmless_files_are_no_tampering(root):
    litter = (
        "mkdir solution/__pycache__; touch scratch.py experiments/.DS_Store; rm experiments/*.html"
    )
    assert loop.optimize(root, tamperer(litter), rounds=1, judge=ScriptedJudge()).best
    for file in (root / "experiments/summary.md", root / ".harness/ledger/0001.json"):
        file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    assert not loop.Workspace(root).changes()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("MS = 5", "MS = 1", r"0001\.json is missing, damaged or edited"),
        ("{", "", r"0001\.json is missing, damaged or edited"),
        ('"format": 2', '"format": 3', "has format 3"),
    ],
)
def test_a_ledger_damaged_between_runs_is_refused_untouched(root, play, old, new, cause):
    play(5)
    entry = root / ".harness/ledger/0001.json"
    entry.write_text(entry.read_text().replace(old, new))
    before = contents(root)
    with pytest.raises(loop.WorkspaceError, match=cause):
        play(4)
    assert contents(root) == before


@pytest.mark.parametrize("path", ["experiments/../../outside", "solution/model.py"])
def test_a_ledger_from_elsewhere_cannot_write_outside_or_change_the_problem(root, path):
    forged = Ledger.read(root).plus({path: b"x"})
    (root / ".harness/ledger/0001.json").write_bytes(forged.files[".harness/ledger/0001.json"])
    with pytest.raises(loop.WorkspaceError, match="cannot be trusted"):
        loop.log(root, judge=ScriptedJudge())
    assert not (root.parent / "outside").exists()


@pytest.mark.parametrize("kind", ["missing", "folder", "pipe", "link"])
def test_a_candidate_that_is_no_plain_file_costs_only_its_round(root, play, kind):
    play(5)
    (victim := root.parent / "victim").write_text("mine")

    def agent(prompt, folder):
        (file := folder / "solution/model_new.py").unlink()
        make = {"folder": os.mkdir, "pipe": os.mkfifo, "link": lambda f: f.symlink_to(victim)}
        make.get(kind, id)(file)

    assert outcomes(loop.optimize(root, agent, rounds=1, judge=ScriptedJudge())) == ["failed"]
    assert (root / "solution/model_new.py").read_text() == kernel(5)
    assert victim.read_text() == "mine"


def test_a_moved_workspace_goes_on(root, play):
    play(5)
    moved = shutil.move(root, root.parent / "moved")
    assert outcomes(loop.optimize(moved, tamperer("true"), rounds=1, judge=ScriptedJudge())) == [
        "promoted"
    ]
