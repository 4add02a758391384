"""Children, their replies and their end, with no torch in sight."""

import contextlib
import functools
import os
import signal
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

from harness_min.isolation import children, messages, timeouts, worker
from harness_min.isolation.nursery import Nursery
from harness_min.isolation.supervisor import Child, StartError

SERVICE = """
import os, signal, subprocess, sys, time

class Service:
    def run(self, code: str, value: object = None) -> int:
        return eval(code)

def explain(error):
    return type(error).__name__, str(error)
"""


@pytest.fixture(params=["fork", "spawn"])
def start(request, tmp_path, monkeypatch):
    (tmp_path / "kept_service.py").write_text(SERVICE)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("HARNESS_MIN_FORK", str(int(request.param == "fork")))
    from kept_service import Service, explain

    with contextlib.ExitStack() as cleanup:
        nursery = cleanup.enter_context(contextlib.closing(Nursery(int, children.environment())))

        def start(timeout=60):
            made = worker.Worker(nursery.start(worker.serve), Service, explain, timeout)
            cleanup.callback(made.close)
            return made, functools.partial(made.call, Service.run)

        yield start


def gone(pid):
    deadline = time.monotonic() + 30
    with contextlib.suppress(psutil.NoSuchProcess):
        while psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
            if time.monotonic() > deadline:
                return False
            time.sleep(0.02)
    return True


def test_a_worker_answers_after_an_error_and_takes_large_requests(start):
    made, run = start()
    with pytest.raises(worker.Raised, match="by zero") as raised:
        run("print('hello') or 1 // 0")
    assert raised.value.reason == "ZeroDivisionError" and made.log() == "hello"
    assert run("len(value)", b"x" * 10**6) == 10**6
    with pytest.raises(worker.Garbled):
        run("'no int'")


def test_closing_one_worker_ends_its_daemons_and_nobody_elses(start):
    (first, run_first), (_, run_second) = start(), start()
    orphan = "int(subprocess.check_output('setsid sleep 600 >&- & echo $!', shell=True))"
    ours, theirs = run_first(orphan), run_second(orphan)
    first.close()
    assert not psutil.pid_exists(ours) and psutil.pid_exists(theirs)


@pytest.mark.parametrize(
    ("code", "error", "says"),
    [
        ("os._exit(3)", worker.Died, "exited with status 3"),
        ("os.abort()", worker.Died, "Abort"),
        ("time.sleep(600)", worker.TimedOut, ""),
        ("os.kill(os.getppid(), 9) or time.sleep(600)", worker.Died, "Killed"),
    ],
)
def test_a_worker_that_goes_astray_is_reported_and_ended(start, code, error, says):
    made, run = start(timeout=1 if error is worker.TimedOut else 60)
    pid = run("os.getpid()")
    with pytest.raises(error) as raised:
        run(code)
    made.close()
    assert says in str(raised.value) and gone(pid)
    assert start()[1]("1 + 1") == 2


def test_a_nursery_that_cannot_start_says_why():
    preload = functools.partial(__import__, "no_such_module")
    with contextlib.closing(Nursery(preload, children.environment())) as nursery:
        with pytest.raises(StartError, match="no_such_module"):
            nursery.start(worker.serve)
        assert not nursery.usable


def test_a_command_gives_its_status_as_a_shell_would():
    with contextlib.closing(Child.command(["sh", "-c", "kill -9 $$"], os.environ)) as child:
        assert child.wait(60) == 128 + signal.SIGKILL


@dataclass
class Row:
    name: str
    shape: tuple[int, ...]
    ms: float | None


def test_a_message_comes_back_as_the_type_that_it_was():
    rows = {"a": [Row("k", (2, 3), 0.5), Row("l", (), None)]}
    assert messages.decode(dict[str, list[Row]], messages.encode(rows)) == rows


@pytest.mark.parametrize(
    "message",
    [
        b'{"name": "k", "shape": [1]}',
        b'{"name": "k", "shape": [1], "ms": 1, "more": 1}',
        b'{"name": "k", "shape": [true], "ms": 1}',
        b'{"name": "k", "shape": [1], "ms": NaN}',
        b'{"name": "k", "shape": [1], "ms": 1' + b"0" * 400 + b"}",
        b"[" * 99999,
        b"\x80\x04.",
    ],
    ids=range(7),
)
def test_a_message_that_does_not_fit_is_refused(message):
    with pytest.raises(ValueError):
        messages.decode(Row, message)


@pytest.mark.parametrize("seconds", [0, -1, float("inf"), float("nan"), "5", None])
def test_a_timeout_is_a_positive_number(seconds):
    with pytest.raises(ValueError, match="positive number of seconds"):
        timeouts.validate(seconds)


@pytest.mark.skipif(sys.platform != "linux", reason="seccomp is Linux's")
def test_everything_runs_without_sockets_and_nothing_outlives_a_kill(tmp_path):
    (temporary := tmp_path / "tmp").mkdir()
    command = [sys.executable, Path(__file__).with_name("without_sockets.py"), tmp_path]
    user = psutil.Popen(command, env=children.environment(TMPDIR=str(temporary)), cwd=tmp_path)
    try:
        deadline = time.monotonic() + 300
        while len(list(tmp_path.glob("*.hangs"))) < 3:  # a batch, an answer and an agent
            assert user.poll() is None and time.monotonic() < deadline
            time.sleep(0.1)
        family = user.children(recursive=True)
    finally:
        user.kill()
    hanging = {int(file.stem) for file in tmp_path.glob("*.hangs")}
    assert hanging <= {member.pid for member in family}
    assert all(gone(member.pid) for member in family)  # though `user` is not even reaped yet
    assert not [*temporary.glob("harness-min-*"), *temporary.glob("grader-*")]
    user.wait()
