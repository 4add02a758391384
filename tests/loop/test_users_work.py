"""The harness undoes only what an agent did in its own turn, and says what it moves or replaces."""

import os
import shutil
import subprocess

import pytest

from harness_min import loop
from harness_min.loop.store import solution
from tests.loop.scripted import ScriptedJudge, Writer, contents, kernel, outcomes

WRONG = kernel(1, 'REASON = "wrong_values"')


def laptop(**options):
    return ScriptedJudge(name=None, **options)


def save(root, source, name="model_new.py"):
    (root / "solution" / name).write_text(source if isinstance(source, str) else kernel(source))


def held(root):
    return (root / "solution/model_new.py").read_text()


def shell(root, command, **options):
    def agent(prompt, folder):
        subprocess.run(command, shell=True, cwd=folder, check=True)

    return loop.optimize(root, agent, rounds=1, judge=ScriptedJudge(), **options)


@pytest.mark.parametrize("judge", [ScriptedJudge, laptop])
@pytest.mark.parametrize("end", ["exit 3", "echo >> AGENTS.md"])
def test_a_kernel_copied_back_from_a_round_that_was_not_judged_is_judged(root, play, judge, end):
    play(9, judge=judge())
    loop.optimize(root, f"echo 'MS = 5' > solution/model_new.py; {end}", rounds=1, judge=judge())
    assert held(root) == kernel(9)
    shutil.copy(root / "experiments/002/model_new.py", root / "solution")
    result = play(None, judge=judge())
    assert (result.best.number, result.best.agent, held(root)) == (3, "user", kernel(5))


def test_what_is_saved_while_the_judge_runs_stays_and_is_judged(root, play):
    def edit():
        save(root, 3)
        (root / "AGENTS.md").write_text("No atomics.")

    result = play(WRONG, judge=ScriptedJudge(during=edit))
    assert outcomes(result) == ["failed", "promoted"] and held(root) == kernel(3)
    assert (root / "AGENTS.md").read_text() == "No atomics." and not list(root.glob("undone-*"))
    save(root, 7)
    loop.log(root, restore=True, judge=ScriptedJudge(during=lambda: save(root, 2)))
    assert held(root) == kernel(2)


@pytest.mark.parametrize("logged", [False, True])
def test_without_a_gpu_the_users_later_right_kernel_stays(root, play, logged):
    play(9, judge=laptop())
    save(root, 8)
    if logged:
        assert loop.log(root, restore=True, judge=laptop()).outcome == "correct"
    result = play(7, WRONG, judge=laptop())
    assert outcomes(result.workspace) == ["correct", "correct", "untimed", "failed"]
    assert (result.best.number, held(root)) == (2, kernel(8))
    shutil.copy(root / "experiments/003/model_new.py", root / "solution")
    assert play(None, judge=laptop()).best.source.decode() == held(root) == kernel(7)


def test_a_kernel_of_the_users_that_a_laptop_cannot_judge_stays_too(root, play):
    play(9, judge=laptop())
    save(root, mine := kernel(1, 'REASON = "needs_gpu"'))
    assert outcomes(play(7, judge=laptop())) == ["not_judged", "untimed"] and held(root) == mine


def test_a_laptop_keeps_the_users_kernel_without_unseating_a_timed_one(root, play):
    play(5)
    save(root, 4)
    for _ in range(2):
        result = play(writer := Writer(WRONG), judge=laptop())
        assert writer.found == [held(root)] == [kernel(4)] and result.best.number == 1
    assert outcomes(result.workspace) == ["promoted", "untimed", "failed", "repeat"]
    assert "keeps your own later kernel" in result.message
    assert play(None).best.source.decode() == kernel(4)  # back on the GPU


@pytest.mark.parametrize("mine", [kernel(5, "# Why."), kernel(5.01, "mended = True")])
def test_a_mend_or_a_comment_that_costs_no_time_stays(root, play, mine):
    play(5)
    save(root, mine)
    play(7)
    assert held(root) == mine


@pytest.mark.parametrize("mine", [kernel(6), WRONG])
def test_a_kernel_that_the_judge_refuses_is_recorded_and_its_reset_is_told(
    root, play, mine, capsys
):
    play(5)
    save(root, mine)
    play(None)
    assert held(root) == kernel(5) and (root / "experiments/002/model_new.py").read_text() == mine
    assert "to experiment 1. What it held is kept in experiments/002/" in capsys.readouterr().err


@pytest.mark.parametrize("edit", ["echo 'MS = {}' > {}", "sed -i 's/= .*/= {}/' {}"])
def test_a_linked_candidate_stays_linked(root, tmp_path, edit):
    (mine := tmp_path / "my kernel.py").write_text(kernel(9))
    (link := root / "solution/model_new.py").unlink()
    link.symlink_to(mine)
    for ms, left in ((5, 5), (7, 5)):
        shell(root, edit.format(ms, "solution/model_new.py"))
        assert link.is_symlink() and mine.read_text() == kernel(left)
    mine.write_text(WRONG)
    loop.log(root, restore=True, judge=ScriptedJudge())
    assert link.is_symlink() and mine.read_text() == kernel(5)


@pytest.mark.parametrize("edit", ["echo Cheat. >> AGENTS.md", "sed -i s/Mine/Cheat/ AGENTS.md"])
def test_linked_instructions_stay_linked(root, tmp_path, edit):
    (mine := tmp_path / "rules.md").write_text("Mine.\n")
    (root / "AGENTS.md").unlink()
    (root / "AGENTS.md").symlink_to(mine)
    assert outcomes(shell(root, edit)) == ["tampered"]
    assert (root / "AGENTS.md").is_symlink() and mine.read_text() == "Mine.\n"


@pytest.mark.parametrize(
    "path", ["solution/model.py", "experiments/summary.md", "experiments/002/result.md"]
)
def test_the_users_edit_to_a_record_is_refused_and_left_until_they_repair(root, play, cli, path):
    play(5)
    (root / path).parent.mkdir(exist_ok=True)
    (root / path).write_text("an hour's work")
    before = contents(root)
    for words, status in (
        (["log"], 1),
        (["log", "--dry-run"], 1),
        (["optimize", "--agent", "x"], 2),
    ):
        code, out, errors = cli(*words, root)
        assert code == status and "harness-min repair" in out + errors and contents(root) == before
    code, out, _ = cli("repair", root)
    assert code == 0 and "Set aside in" in out
    assert [file.read_text() for file in root.glob(f"undone-*/{path}")] == ["an hour's work"]
    assert outcomes(play(4).workspace) == ["promoted", "promoted"]


def test_the_users_own_files_among_the_records_are_left_alone(root, play):
    play(5)
    mine = ["experiments/notes.md", "experiments/001/plot.png", "learned-patterns/mine.md"]
    for path in mine:
        (root / path).write_text("Mine.")
    assert outcomes(play(4, WRONG)) == ["promoted", "failed"]
    assert all((root / path).read_text() == "Mine." for path in mine)


@pytest.mark.parametrize("ignored", ["*.log", "*.txt\n*.diff\n*.json*", "experiments/"])
def test_a_clone_lacks_what_git_ignores_and_goes_on(root, play, tmp_path, ignored):
    play(5, WRONG)
    (root / ".gitignore").write_text(ignored)
    git = "git -c user.name=a -c user.email=a@example.com -c core.autocrlf=true"
    script = f"git init -q && git add . && {git} commit -qm a && {git} clone -q . ../clone"
    subprocess.run(script, shell=True, cwd=root, check=True, capture_output=True)
    clone, said = tmp_path / "clone", []
    assert b"\r\n" in (clone / "solution/model.py").read_bytes()
    assert loop.log(clone, dry_run=True, judge=ScriptedJudge()).outcome == "unchanged"
    result = loop.optimize(clone, Writer(4), rounds=1, judge=ScriptedJudge(), say=said.append)
    assert outcomes(result) == ["promoted"] and not result.workspace.changes()
    assert any("missing files" in line for line in said) and not list(clone.glob("undone-*"))


def test_all_of_a_candidates_files_are_judged_recorded_and_restored_together(root):
    def files():
        return {p: c.decode() for p, c in contents(root / "solution").items() if p != "model.py"}

    shell(root, "cd solution; echo > model_new.py; echo 'MS = 5' > time.cu; echo mine > result.md")
    best = files()
    worse = "echo 'MS = 6' > time.cu; rm result.md; mkdir -p result.md/a; touch result.md/a/b.py"
    result = shell(root, f"cd solution; {worse}")
    assert outcomes(result.workspace) == ["promoted", "slower"] and files() == best
    assert result.experiments[0].siblings == {"result.md/a/b.py": b"", "time.cu": b"MS = 6\n"}
    assert "+++ after/time.cu" in (root / "experiments/002/change.diff").read_text()
    assert shell(root, "echo 'MS = 4' > solution/time.cu").best.gain == 0.25
    assert loop.Workspace(root).best.siblings["result.md"] == b"mine\n"


def test_litter_and_huge_files_are_neither_recorded_nor_touched(root, play):
    for name in (".env", "model_new.py~", "trace.ncu-rep"):
        save(root, "mine", name)
    os.truncate(root / "solution/trace.ncu-rep", solution.MOST_BYTES + 1)
    first, _ = play(5, 7).experiments
    assert not first.siblings and "trace.ncu-rep" in first.reason
    assert len(list((root / "solution").iterdir())) == 5


def test_a_link_of_the_agents_to_a_folder_is_not_written_through(root, play, tmp_path):
    (root / "solution/lib").mkdir()
    save(root, "ours", "lib/a.py"), save(root, 5)
    (other := tmp_path / "other").mkdir()
    (other / "a.py").write_text("theirs"), (other / "b.py").write_text("theirs")
    shell(root, "rm -r solution/lib; ln -s ../../other solution/lib")
    assert contents(other) == {"a.py": b"theirs", "b.py": b"theirs"}
    assert contents(root / "solution/lib") == {"a.py": b"ours"}
