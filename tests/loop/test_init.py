"""Making a workspace, around a user's own files."""

import errno
import json
import os
import re
import shutil
from pathlib import Path

import pytest

from harness_min import kernels, loop, skills
from tests.loop.scripted import ScriptedJudge, contents

ADD = kernels.ROOT / "add"


def test_a_workspace_has_the_problem_the_instructions_and_the_skills(tmp_path):
    root = loop.init(tmp_path / "new folder/ws", "add", overrides={"n": 64}).root
    files = contents(root)
    assert files["solution/model.py"] == (ADD / "model.py").read_bytes()
    assert files["solution/model_new.py"] == files["solution/model.py"]
    assert {"experiments/summary.md", "experiments/LESSONS.md", "AGENTS.md"} <= files.keys()
    assert files["CLAUDE.md"] == b"@AGENTS.md\n" and (root / "learned-patterns").is_dir()
    for name in ("optimize", "log-experiment"):
        assert b"harness-min log" in files[f".claude/commands/{name}.md"]
    for folder in set(skills.FOLDERS.values()):
        assert {f"{folder}/{skill.name}/SKILL.md" for skill in skills.shipped()} <= files.keys()
    commands = {path.stem for path in root.glob(".claude/commands/*")}
    assert not commands & {skill.name for skill in skills.shipped()}  # a skill would shadow it
    allowed = " ".join(json.loads(files[".claude/settings.json"])["permissions"]["allow"])
    for skill in skills.shipped():
        for command in re.findall(r"harness-min (?:skills )?[a-z]+", skill.body):
            assert command.endswith((" optimize", " workspace")) or command in allowed
    denied = json.loads(files[".claude/settings.json"])["permissions"]["deny"]
    protected = ("solution/model.py", "experiments/**", "learned-patterns/**", ".harness/**")
    assert {f"Edit(./{path})" for path in protected} <= set(denied)
    assert not any("model_new" in rule for rule in denied)


def test_cursor_which_reads_both_folders_can_get_one_copy_of_the_skills(tmp_path, cli):
    assert cli("init", tmp_path, "--problem", "add", "--agent", "cursor")[0] == 0
    assert len(list(tmp_path.glob(".*/skills/gemm"))) == 1


def test_a_users_instructions_and_candidate_are_kept_and_named(tmp_path, cli):
    own = dict.fromkeys(("AGENTS.md", "CLAUDE.md", ".claude/settings.json", "notes"), b"mine")
    own |= {"solution/model_new.py": b"mine", ".claude/commands/optimize.md": b"mine"}
    for name, content in own.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    code, out, _ = cli("init", tmp_path, "--problem", "add")
    assert code == 0 and own.items() <= contents(tmp_path).items()
    assert "Kept your own AGENTS.md" in out and "were not added" in out


@pytest.mark.parametrize(
    "name",
    [
        "solution/model.py",
        "solution/model_new.py",
        "experiments/a/b.csv",
        "learned-patterns",
        "experiments/.notes",
        "experiments/run/.config",
        ".harness/.mine",
    ],
)
def test_a_file_in_the_way_stops_init_before_it_writes(tmp_path, name):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text("mine")
    with pytest.raises(loop.WorkspaceError, match=f"already has {name.split('/')[0]}"):
        loop.init(tmp_path, "add", start="add/cuda_1_scalar.py")
    assert contents(tmp_path) == {name: b"mine"}


@pytest.mark.parametrize("target", ["..", "nowhere"])
def test_a_link_in_the_way_stops_init_too(tmp_path, target):
    (tmp_path / "experiments").mkdir()
    (tmp_path / "experiments/latest").symlink_to(target)
    with pytest.raises(loop.WorkspaceError, match="already has experiments"):
        loop.init(tmp_path, "add")
    assert [path.name for path in tmp_path.rglob("*")] == ["experiments", "latest"]


def test_a_full_disk_is_named_and_init_can_be_run_again(tmp_path, monkeypatch):
    def replace(draft, file):
        if file == tmp_path / "solution/model.py":
            raise OSError(errno.ENOSPC, "No space left on device")
        os.replace(draft, file)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace)
        with pytest.raises(loop.WorkspaceError, match=r"solution/model\.py: No space left"):
            loop.init(tmp_path, "add")
    assert not loop.init(tmp_path, "add").changes()


def test_init_again_adds_what_is_missing_and_cannot_change_the_problem(root, play):
    play(5)
    (root / "AGENTS.md").unlink()
    before = contents(root)
    for problem, overrides in (("relu", {}), ("add", {"n": 65})):
        with pytest.raises(loop.WorkspaceError, match="already a workspace, for add"):
            loop.init(root, problem, overrides=overrides)
    assert contents(root) == before
    assert loop.init(root, "add", overrides={"n": 64}).best.number == 1
    assert before.items() < contents(root).items() and (root / "AGENTS.md").is_file()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--problem", "nothing"], "the library has only"),
        (["--problem", "missing.py"], "Cannot read the problem"),
        (["--problem", ADD / "cuda_1_scalar.py"], "does not define Model"),
        (["--problem", "add", "--set", "m=3"], "no module-level m"),
        (["--problem", "add", "--start", "missing.py"], "Cannot read the candidate"),
    ],
)
def test_bad_arguments_are_named_and_leave_nothing(tmp_path, cli, words, cause):
    code, out, _ = cli("init", tmp_path / "ws", *words, "--json")
    assert code == 2 and cause in json.loads(out)["message"]
    assert not (tmp_path / "ws").exists()


def test_a_folder_that_is_a_file_or_no_workspace(tmp_path, cli):
    (tmp_path / "file").write_text("mine")
    assert cli("init", tmp_path / "file", "--problem", "add")[0] == 2
    for words in (["log"], ["report"], ["optimize", "--agent", "true"]):
        code, _, errors = cli(*words, tmp_path)
        assert code == 2 and "is no workspace" in errors
    assert contents(tmp_path) == {"file": b"mine"}


def test_a_start_from_another_workspace_brings_its_files_but_not_its_problem(root, tmp_path):
    (root / "solution/model_new.py").write_text("import model, helper\nMS = 5\n")
    (root / "solution/helper.py").write_text("Path(__file__).with_suffix('.cu'), '.json'")
    (root / "solution/helper.cu").touch()
    loop.log(root, judge=ScriptedJudge())
    new = loop.init(tmp_path / "new", "relu", start=root / "experiments/001/model_new.py")
    assert new.snapshot().keys() == {"model_new.py", "helper.py", "helper.cu"}


def test_the_modules_that_a_problem_imports_are_frozen_with_it(tmp_path):
    source = tmp_path / "my op"
    (source / "sizes_of_op").mkdir(parents=True)
    (source / "sizes_of_op/__init__.py").write_text("from leaf_of_op import SHAPE\n")
    (source / "leaf_of_op.py").write_text("SHAPE = (2, 3)\n")
    (source / "unrelated.py").write_text("")
    head = "from sizes_of_op import SHAPE as shape\n"
    (source / "model.py").write_text(head + (ADD / "model.py").read_text())
    root = loop.init(tmp_path / "ws", source / "model.py", overrides={"shape": (4, 5)}).root
    shutil.rmtree(source)
    workspace = loop.Workspace(root)
    assert workspace.frozen().keys() == {"model.py", "leaf_of_op.py", "sizes_of_op/__init__.py"}
    assert (workspace.settings.problem, workspace.settings.overrides) == (
        "my op",
        {"shape": (4, 5)},
    )
    (root / "solution/leaf_of_op.py").write_text("SHAPE = (1,)\n")
    assert workspace.changes() == ["solution/leaf_of_op.py"]
