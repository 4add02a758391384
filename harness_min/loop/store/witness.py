"""Know when a command ended, even if it was killed. What changed after that is the user's doing.

The witness is a shell that waits on a pipe from the command. However the command ends, the pipe
closes, and the shell writes to a file, whose time is the answer. It holds a lock on that file until
then. The shell may die too, with its container or machine, so the command also keeps touching the
file while it lives.
"""

import contextlib
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

if sys.platform != "win32":
    import fcntl

# The shell takes a moment to wake, and a file's clock may tick only every 4 ms. So a change that
# seems to come just before the end may have come after it, and the doubt goes to the user.
DOUBT_NS = 5_000_000
_BEAT = (
    0.25  # seconds; an agent's edit in the last of these before a power cut counts as the user's
)


@contextlib.contextmanager
def watching(stamp: Path) -> Iterator[None]:
    if sys.platform == "win32":
        yield
        return
    with stamp.open("wb") as stream:
        fcntl.flock(stream, fcntl.LOCK_EX)
        shell = subprocess.Popen(
            ["/bin/sh", "-c", "trap '' HUP INT TERM; read line; echo"],
            stdin=subprocess.PIPE,
            stdout=stream,
            start_new_session=True,
        )
    done = threading.Event()

    def beat() -> None:
        while not done.wait(_BEAT):
            with contextlib.suppress(OSError):
                os.utime(stamp)

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        done.set()
        shell.communicate(b"\n")


def ended(stamp: Path, wait: bool) -> int | None:
    """When the last command ended, in nanoseconds; 0 if nothing says. None: it is still running."""
    if sys.platform == "win32" or not stamp.exists():
        return 0
    with stamp.open("rb") as stream:
        try:
            fcntl.flock(stream, fcntl.LOCK_SH | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            return None
        return stamp.stat().st_mtime_ns - DOUBT_NS
