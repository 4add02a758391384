"""The warm server. It imports torch once, never starts CUDA, and forks a worker on request.

It also ends workers, with every process they started: on request, and when the judge is gone.
One JSON line in on stdin gets one JSON line out on stdout.
"""

import ctypes
import json
import os
import shutil
import subprocess
import sys
import traceback
from typing import Any

import psutil

from harness_min import languages
from harness_min.backends import children

_PR_SET_CHILD_SUBREAPER = 36


class Server:
    def __init__(self, fork: bool) -> None:
        self._fork = fork
        self._workers: dict[int, subprocess.Popen[bytes] | None] = {}
        self._folders: dict[int, str] = {}

    def start(self, job: dict[str, Any]) -> int:
        pid = self._launch(job)
        self._folders[pid] = os.path.dirname(job["log"])
        return pid

    def _launch(self, job: dict[str, Any]) -> int:
        if not self._fork:
            command = children.command(__spec__.name, "worker", json.dumps(job))
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True)
            self._workers[process.pid] = process
            return process.pid
        if pid := os.fork():
            self._workers[pid] = None
            return pid
        try:
            os.setsid()
            _work(job)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)

    def poll(self, pid: int) -> int | None:
        """Return a worker's exit code, or None while it runs."""
        if process := self._workers[pid]:
            return process.poll()
        if not (state := os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)):
            return None
        return state.si_status if state.si_code == os.CLD_EXITED else -state.si_status

    def end(self, pid: int) -> None:
        """Kill a worker's family. Its orphans become this process's children, and go next."""
        del self._workers[pid], self._folders[pid]
        while strays := [p for p in psutil.Process().children() if p.pid not in self._workers]:
            for process in strays:
                children.kill(process)
            for process in strays:
                process.wait()

    def run(self) -> None:
        try:
            for line in sys.stdin:
                method, argument = json.loads(line)
                print(json.dumps(getattr(self, method)(argument)), flush=True)
        finally:
            for pid, folder in list(self._folders.items()):  # the judge was killed
                self.end(pid)
                shutil.rmtree(folder, ignore_errors=True)


def adopt_orphans() -> None:
    """Become the parent of any descendant that loses its own, so that `Server.end` finds it."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def _warm_up() -> None:
    languages.warm_up(gpu=os.environ.get("CUDA_VISIBLE_DEVICES") != "")
    import harness_min.judge.worker.main  # noqa: F401


def _work(job: dict[str, Any]) -> None:
    from harness_min.judge.worker.main import serve

    serve(job)


def main(mode: str, job: str = "") -> None:
    if mode != "spawn":
        _warm_up()
    if mode == "worker":
        _work(json.loads(job))
        return
    adopt_orphans()
    Server(fork=mode == "fork").run()
    os._exit(0)  # unloading torch takes a second that nobody needs


if __name__ == "__main__":
    main(*sys.argv[1:])
