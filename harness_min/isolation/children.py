"""Small helpers for child processes: their command line, their environment and their family."""

import contextlib
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import psutil


def may_fork() -> bool:
    """Only Linux forks safely after importing torch. Elsewhere each process starts afresh."""
    return sys.platform == "linux" and os.environ.get("HARNESS_MIN_FORK") != "0"


def command(module: str, *arguments: str) -> list[str]:
    """-P keeps a user's file in the current folder, say random.py, from shadowing a module."""
    return [sys.executable, "-P", "-m", module, *arguments]


def kill(process: "psutil.Process") -> None:
    """Kill a process and all of its descendants, any of which may be gone already."""
    import psutil  # not at the top: the site reads the command line's help, and has no psutil

    family = [process]
    with contextlib.suppress(psutil.Error):
        family += process.children(recursive=True)
    for member in family:
        with contextlib.suppress(psutil.Error):
            member.kill()


def dismiss(keeper: "psutil.Process") -> None:
    """Tell a keeper to end its child's family."""
    import psutil

    if sys.platform == "win32":  # where no process can catch a request to end
        kill(keeper)
    with contextlib.suppress(psutil.NoSuchProcess):
        keeper.terminate()


def largest_memory(keeper: "psutil.Process") -> int:
    """Return the resident bytes of the largest process below a keeper."""
    import psutil

    sizes = [0]
    with contextlib.suppress(psutil.Error):
        sizes += (member.memory_info().rss for member in keeper.children(recursive=True))
    return max(sizes)


def environment(**settings: str) -> dict[str, str]:
    """This process's environment and `settings`. It works from a checkout that is not installed."""
    home = str(Path(__file__).parents[2])
    others = [p for p in os.environ.get("PYTHONPATH", "").split(os.pathsep) if p and p != home]
    return os.environ | {"PYTHONPATH": os.pathsep.join([*others, home])} | settings
