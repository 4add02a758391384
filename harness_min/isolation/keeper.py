"""The small process above every child. It sees to it that nothing outlives whoever asked for it.

A keeper waits until its child ends, or it is sent SIGTERM, or the child's owner dies, however
suddenly. Then it ends every process that the child started. It runs as a script, with none of
the package imported:

    python keeper.py OWNER_PID SCRATCH_FOLDER COMMAND...
"""

import contextlib
import ctypes
import os
import queue
import shutil
import signal
import sys
import threading
from collections.abc import Callable

import psutil

POLL_SECONDS = 0.1
_GRACE_SECONDS = 2  # for a keeper further down to tidy up, on a busy machine
_PR_SET_CHILD_SUBREAPER = 36


def keep(start: Callable[[], psutil.Process], owner: int, scratch: str) -> int:
    """Start a child, and return its exit status once its whole family is gone.

    Death by a signal is 128 plus its number, as in a shell. If the owner has died, nobody is left
    to remove its `scratch` folder, so that is done here.
    """
    if sys.platform == "linux":  # a daemon that the child leaves behind becomes our own child
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    events: queue.SimpleQueue[None] = queue.SimpleQueue()
    signal.signal(signal.SIGTERM, lambda *_: events.put(None))
    parent, child = find(owner), start()

    def wait() -> None:
        child.wait()
        events.put(None)

    waiter = threading.Thread(target=wait, daemon=True)
    waiter.start()
    while alive(parent):
        with contextlib.suppress(queue.Empty):
            events.get(timeout=POLL_SECONDS)
            break
    family = psutil.Process().children(recursive=True)  # now, for systems that adopt no orphans
    _signal([child], psutil.Process.kill)
    waiter.join()
    _end([member for member in family if member.pid != child.pid])
    if scratch and not alive(parent):
        shutil.rmtree(scratch, ignore_errors=True)
    code = int(child.wait() or 0)
    return code if code >= 0 else 128 - code


def find(pid: int) -> psutil.Process | None:
    try:
        return psutil.Process(pid)
    except psutil.NoSuchProcess:
        return None


def alive(process: psutil.Process | None) -> bool:
    try:
        return bool(process and process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False


def _end(strays: list[psutil.Process]) -> None:
    _signal(strays, psutil.Process.terminate)
    _, strays = psutil.wait_procs(strays, _GRACE_SECONDS)
    _signal(strays, psutil.Process.kill)
    while strays := psutil.Process().children(recursive=True):
        if not _signal(strays, psutil.Process.kill):
            return  # what is left belongs to another user, as after sudo
        psutil.wait_procs(strays, POLL_SECONDS)


def _signal(processes: list[psutil.Process], send: Callable[[psutil.Process], None]) -> bool:
    """Return whether any of them could be reached."""
    reached = False
    for process in processes:
        with contextlib.suppress(psutil.Error):
            send(process)
            reached = True
    return reached


if __name__ == "__main__":
    owner_pid, folder, *command = sys.argv[1:]
    os._exit(keep(lambda: psutil.Popen(command), int(owner_pid), folder))
