"""Import torch once, then fork supervised children from there."""

import contextlib
import gc
import os
import pickle
import shutil
import signal
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from harness_min.isolation import children
from harness_min.isolation.channel import Channel, Idle
from harness_min.isolation.supervisor import (
    START_SECONDS,
    Child,
    Preload,
    Program,
    StartError,
    run_and_exit,
)


class _Forked(Child):
    """Its keeper is the nursery's child and not ours, so it leaves the status in a file."""

    def __init__(self, pid: int, folder: Path) -> None:
        super().__init__(pid)
        self._folder = folder
        self._code: int | None = None
        self._cleanup.callback(shutil.rmtree, folder, ignore_errors=True)

    def _status(self) -> int | None:
        if self._code is None:
            running = self.running  # first: a keeper writes the file before it exits
            try:
                self._code = int((self._folder / "status").read_bytes())
            except (OSError, ValueError):
                self._code = None if running else 128 + signal.SIGKILL
        return self._code


class Nursery:
    """A process that has run `preload`, and forks children on request. It runs none of their code
    and never starts CUDA. Where forking is unsafe, each child is started afresh instead.

    Requests go one way and arrive whole, so threads and forks of the owner may share a nursery.
    """

    def __init__(self, preload: Preload, environment: Mapping[str, str]) -> None:
        self.environment, self._preload, self._owner = dict(environment), preload, os.getpid()
        self.server = Child.python(_serve, preload, environment) if children.may_fork() else None

    @property
    def usable(self) -> bool:
        return self.server is None or self.server.running

    def start(
        self,
        program: Program,
        preload: Preload | None = None,
        scratch: str = "",
        idle: Idle = lambda: None,
    ) -> Child:
        """Run `program` in a child. What `preload` imports stays for later children too."""
        preload = preload or self._preload
        if self.server is None:
            return Child.python(program, preload, self.environment, scratch)
        with contextlib.ExitStack() as on_failure:
            # Named pipes, since sending an open one to another process would take a socket.
            folder = Path(tempfile.mkdtemp(prefix="harness-min-", dir=scratch or None))
            on_failure.callback(shutil.rmtree, folder, ignore_errors=True)
            job = (preload, program, os.getpid(), scratch or str(folder))
            (folder / "job").write_bytes(pickle.dumps(job))
            log = on_failure.enter_context((folder / "log").open("a+b", buffering=0))
            os.mkfifo(folder / "requests")
            os.mkfifo(folder / "replies")
            with (folder / "replies").open("r+b", buffering=0):  # or it would read as ended
                channel = Channel(
                    os.open(folder / "replies", os.O_RDONLY),
                    os.open(folder / "requests", os.O_RDWR),
                )
                on_failure.callback(channel.close)
                child = _Forked(self._request(folder, channel, idle), folder)
            child.attach(channel, log)
            on_failure.pop_all()
            return child

    def close(self) -> None:
        """End the nursery and its children. A fork of the owner leaves them alone."""
        if self.server and self._owner == os.getpid():
            self.server.close()

    def _request(self, folder: Path, channel: Channel, idle: Idle) -> int:
        """Have a child forked, and return its keeper's process id."""
        server, deadline = self.server, time.monotonic() + START_SECONDS
        assert server

        def waiting() -> None:
            idle()
            if not server.running or time.monotonic() > deadline:
                raise StartError(f"The worker server stopped.\n{server.printed(2000)}".strip())

        with contextlib.suppress(BrokenPipeError):  # `waiting` will tell why
            server.channel.send(bytes(folder), waiting)
        return int(channel.receive(idle=waiting))


def _serve(requests: Channel) -> None:
    """The nursery's own program."""
    from harness_min.isolation import keeper  # noqa: F401  # once, for all that are forked

    keepers: list[int] = []
    while True:
        folder = Path(os.fsdecode(requests.receive()))
        keepers = [pid for pid in keepers if not os.waitpid(pid, os.WNOHANG)[0]]
        try:
            preload, program, owner, scratch = pickle.loads((folder / "job").read_bytes())
        except FileNotFoundError:  # whoever asked has given up
            continue
        preload()
        gc.freeze()  # or each child's collector walks, and so copies, all of torch
        if pid := os.fork():
            keepers.append(pid)
        else:
            requests.close()
            run_and_exit(_keep_fork, folder, program, owner, scratch)


def _keep_fork(folder: Path, program: Program, owner: int, scratch: str) -> None:
    from harness_min.isolation import keeper

    os.setsid()
    log = os.open(folder / "log", os.O_WRONLY | os.O_APPEND)
    os.dup2(log, 1)
    os.dup2(log, 2)
    channel = Channel(
        os.open(folder / "requests", os.O_RDONLY | os.O_NONBLOCK),
        os.open(folder / "replies", os.O_WRONLY | os.O_NONBLOCK),
    )

    def start() -> Any:
        channel.send(str(os.getpid()).encode())
        if not (pid := os.fork()):
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            run_and_exit(program, channel)
        return keeper.find(pid)

    code = keeper.keep(start, owner, scratch)
    with contextlib.suppress(FileNotFoundError):  # it went with a dead owner's scratch folder
        (folder / "status").write_text(str(code))
