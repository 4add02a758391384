"""A loop is killed, interrupted or started twice."""

import contextlib
import shlex
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest

from harness_min import loop
from harness_min.isolation import children
from tests.loop.scripted import ScriptedJudge, Writer, contents, kernel, outcomes

LOOP = """
import sys
from harness_min import loop
from harness_min.loop.report import chart
from tests.loop.scripted import ScriptedJudge
chart.speedups = lambda experiments: ""
loop.optimize(sys.argv[1], sys.argv[2], rounds=1, judge=ScriptedJudge())
"""
FORGE = """
import pathlib
from harness_min.loop.store.ledger import Ledger
forged = Ledger.read(pathlib.Path()).plus({"experiments/summary.md": b"| 2 | promoted |"})
for path, content in forged.files.items():
    pathlib.Path(path).write_bytes(content)
"""


@pytest.fixture
def running(root, eventually):
    """Start a loop in another process, and wait until its agent has done `first` and hangs."""
    started = []

    def running(first):
        agent = f"{first}; sleep 0.02; sleep 600 & echo $! > draft; mv draft pid; wait"
        command = [sys.executable, "-c", LOOP, root, agent]
        process = subprocess.Popen(
            command,
            env=children.environment(),
            # A script that runs the tests with `&` leaves them ignoring SIGINT.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
        )
        started.append(process)
        eventually((root / "pid").exists)
        return started[0]

    yield running
    for process in started:
        process.kill()
        process.wait()


def test_sigkill_at_every_write_loses_and_half_writes_nothing(pristine, tmp_path):
    command = [sys.executable, "-m", "tests.loop.victim", pristine, tmp_path]
    environment = children.environment(TMPDIR=str(tmp_path))
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) > 100  # moments


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_the_agent_dies_with_the_loop_and_its_work_is_kept(
    root, play, running, eventually, gone, how
):
    process = running("echo half > solution/model_new.py")
    process.send_signal(how)
    process.wait()
    eventually(lambda: gone(root / "pid"))
    cut, resumed = play(5).workspace.experiments
    assert (cut.outcome, cut.source) == ("interrupted", b"half\n")
    assert (resumed.outcome, resumed.round) == ("promoted", 1)


@pytest.mark.parametrize(
    "forgery", ["rm -r .harness experiments", shlex.join([sys.executable, "-c", FORGE])]
)
def test_forging_the_record_and_then_a_kill_gains_nothing(root, play, running, forgery):
    play(5)
    problem = (root / "solution/model.py").read_bytes()
    process = running(forgery)
    process.kill()
    process.wait()
    assert outcomes(play(4).workspace) == ["promoted", "tampered", "promoted"]
    assert (root / "solution/model.py").read_bytes() == problem


@pytest.fixture
def killed(running, root, eventually, gone):
    """Kill a loop in its agent's turn, and wait as long as a person would."""

    def killed(first):
        (process := running(first)).kill()
        process.wait()
        eventually(lambda: gone(root / "pid"))
        time.sleep(0.05)  # more than a tick of the file system's clock

    return killed


def log(root, source, **options):
    (root / "solution/model_new.py").write_text(source)
    return loop.log(root, judge=ScriptedJudge(), **options)


@pytest.mark.parametrize("when", ["in the agent's turn", "while judging"])
def test_experiments_pulled_from_a_clone_after_a_kill_stand(root, play, killed, tmp_path, when):
    play(9)
    clone = shutil.copytree(root, tmp_path / "clone")
    log(clone, kernel(8)), log(clone, kernel(7))
    if when == "while judging":
        with pytest.raises(KeyboardInterrupt):
            play(1, judge=ScriptedJudge(during=interrupt))
        time.sleep(0.05)
    else:
        killed("echo half > solution/model_new.py")
    shutil.copytree(clone, root, dirs_exist_ok=True)  # keeps the older times of modification
    assert len(loop.Workspace(root).experiments) == 3
    assert (log(root, kernel(6)).number, loop.Workspace(root).best.parent) == (4, 3)
    assert contents(clone / "experiments/003") == contents(root / "experiments/003")
    aside = [file.read_text() for file in root.glob("undone-*/**/*.py")]
    assert aside == [kernel(1)] * (when == "while judging")


def test_what_the_user_does_after_a_kill_is_theirs(root, play, killed):
    play(9)
    claude = (root / "CLAUDE.md").read_text()
    killed("echo half > solution/model_new.py; echo 'Cheat.' >> CLAUDE.md")
    (root / "AGENTS.md").write_text("No atomics.")
    (root / "experiments/notes.md").write_text("Mine.")
    (root / "solution/model_new.py").write_text(kernel(5))
    said = []
    cheat, mine, _ = play(writer := Writer(7), say=said.append).workspace.experiments[1:]
    assert (cheat.outcome, cheat.undone) == ("tampered", ["CLAUDE.md"])
    assert (mine.agent, mine.outcome, writer.found) == ("user", "promoted", [kernel(5)])
    files = ("AGENTS.md", "experiments/notes.md", "CLAUDE.md")
    assert [(root / name).read_text() for name in files] == ["No atomics.", "Mine.", claude]
    assert any("Set aside" in line and "CLAUDE.md" in line for line in said)


def test_a_ledger_that_the_agent_removed_comes_back_whatever_the_user_did_since(root, play, killed):
    play(5)
    killed("rm -r .harness")
    (root / "notes.txt").touch()
    play(4)
    assert outcomes(loop.Workspace(root)) == ["promoted", "tampered", "promoted"]


def test_a_loop_that_dies_with_its_container_still_tells_the_two_apart(root, play, running):
    process = running("echo half > solution/model_new.py; echo Cheat. >> CLAUDE.md; sleep 1")
    family = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(signal.SIGSTOP)
    for member in [*family, process]:
        with contextlib.suppress(psutil.NoSuchProcess):
            member.kill()
    process.wait()
    time.sleep(0.05)
    (root / "AGENTS.md").write_text("Mine.")
    cheat, _ = play(5).workspace.experiments
    assert (cheat.undone, cheat.source) == (["CLAUDE.md"], b"half\n")
    assert (root / "AGENTS.md").read_text() == "Mine."


def test_the_users_edit_to_the_problem_after_a_kill_is_not_undone(root, play, killed):
    killed("echo half > solution/model_new.py")
    (root / "solution/model.py").write_text("an hour's work")
    for _ in range(2):  # the first refusal must not make it the agent's
        with pytest.raises(loop.WorkspaceError, match="harness-min repair"):
            play(5)
    assert (root / "solution/model.py").read_text() == "an hour's work"
    assert loop.repair(root) == ["solution/model.py"]
    assert outcomes(play(5).workspace) == ["interrupted", "promoted"]


def test_a_second_loop_is_refused_even_without_the_lock_file(root, play, running, cli):
    running("rm .harness/.lock; echo 'MS = 5' > solution/model_new.py")
    for words in (["optimize", root, "--agent", "true"], ["log", root]):
        code, _, errors = cli(*words)
        assert code == 2 and "Another loop" in errors
    assert cli("report", root)[0] == 0
    assert loop.log(root, dry_run=True, judge=ScriptedJudge()).outcome == "promoted"
    assert not loop.Workspace(root).experiments


def test_a_loop_with_another_cache_is_refused_too(play, running, monkeypatch, tmp_path):
    running("true")
    monkeypatch.setenv("HARNESS_MIN_CACHE", str(tmp_path / "another user's"))
    with pytest.raises(loop.WorkspaceError, match="Another loop"):
        play(5)


def interrupt():
    raise KeyboardInterrupt


def test_a_finished_turn_is_judged_on_resuming_and_the_users_edits_survive(root, play):
    with pytest.raises(KeyboardInterrupt):
        play((5, "IDEA: paid for"), judge=ScriptedJudge(during=interrupt))
    (root / "AGENTS.md").write_text("My own goal.")
    (root / "solution/model_new.py").write_text(kernel(7))
    result = play(writer := Writer(None))
    assert not writer.prompts and outcomes(result) == ["promoted", "slower"]
    assert result.best.note.idea == "paid for" and result.experiments[1].agent == "user"
    assert (root / "AGENTS.md").read_text() == "My own goal."


def test_log_after_a_kill_does_not_promote_the_agents_unreviewed_turn(root, play):
    with pytest.raises(KeyboardInterrupt):
        play(5, judge=ScriptedJudge(during=interrupt))
    (root / "solution/model_new.py").write_text(kernel(7))
    loop.log(root, judge=ScriptedJudge())
    assert outcomes(loop.Workspace(root)) == ["interrupted", "promoted"]


def test_a_journal_is_not_applied_to_another_workspace(root, play, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        play(5, judge=ScriptedJudge(during=interrupt))
    shutil.rmtree(root)
    loop.init(tmp_path / "other", "relu").root.rename(root)
    with pytest.raises(loop.WorkspaceError, match="A different workspace"):
        play(5)
    shutil.rmtree(root)
    assert loop.init(root, "relu").pending is None
