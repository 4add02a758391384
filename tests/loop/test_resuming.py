"""A loop is killed, interrupted or started twice."""

import shlex
import shutil
import signal
import subprocess
import sys

import pytest

from harness_min import loop
from harness_min.isolation import children
from tests.loop.scripted import ScriptedJudge, Writer, kernel, outcomes

LOOP = """
import sys
from harness_min import loop
from tests.loop.scripted import ScriptedJudge
loop.optimize(sys.argv[1], sys.argv[2], rounds=1, judge=ScriptedJudge())
"""
FORGE = """
import pathlib
from harness_min.loop.store.ledger import Ledger
forged = Ledger.read(pathlib.Path()).plus({"solution/model.py": b"n = 1"})
for path, content in forged.files.items():
    pathlib.Path(path).write_bytes(content)
"""


@pytest.fixture
def running(root, eventually):
    """Start a loop in another process, and wait until its agent has done `first` and hangs."""
    started = []

    def running(first):
        agent = f"{first}; sleep 600 & echo $! > draft; mv draft pid; wait"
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
