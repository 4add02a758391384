"""Run one shell command, and leave none of its processes behind, even if the loop is killed.

The command runs below a small process of its own, which is the judge's worker server with another
kind of worker. When the loop hangs up, on purpose or by dying, that ends the command's family.
"""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from harness_min.backends import children
from harness_min.judge.worker import server

_KEPT = 2**17  # bytes from the end of each stream


@dataclass
class Reply:
    output: str
    errors: str = ""
    code: int | None = 0  # None: it ran out of time

    @property
    def transcript(self) -> str:
        return f"{self.output}\n--- stderr ---\n{self.errors}" if self.errors else self.output


def run(
    command: str,
    prompt: str,
    folder: Path,
    environment: Mapping[str, str],
    timeout: float,
    echo: Callable[[str], None] | None = None,
) -> Reply:
    job = {"command": command, "prompt": prompt, "cwd": str(folder), "env": dict(environment)}
    keeper = subprocess.Popen(
        [sys.executable, "-P", __file__],  # with -m, the whole package would load first
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=children.environment(),
        start_new_session=True,  # Ctrl-C is the loop's to handle
    )
    assert keeper.stdin
    tails = bytearray(), bytearray()
    readers = [
        threading.Thread(target=_drain, args=(stream, tail, echo), daemon=True)
        for stream, tail in zip((keeper.stdout, keeper.stderr), tails, strict=True)
    ]
    for reader in readers:
        reader.start()
    code = None
    try:
        with contextlib.suppress(BrokenPipeError):
            keeper.stdin.write(f"{json.dumps(job)}\n".encode())
            keeper.stdin.flush()
        with contextlib.suppress(subprocess.TimeoutExpired):
            code = keeper.wait(timeout)
    finally:
        with contextlib.suppress(BrokenPipeError):
            keeper.stdin.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            keeper.wait(10)
        if sys.platform != "win32":  # for a command that killed its keeper
            with contextlib.suppress(OSError):
                os.killpg(keeper.pid, signal.SIGKILL)
        keeper.wait()
    for reader in readers:
        reader.join(5)
    return Reply(tails[0].decode(errors="replace"), tails[1].decode(errors="replace"), code)


def _drain(stream: IO[bytes], tail: bytearray, echo: Callable[[str], None] | None) -> None:
    with stream:
        while chunk := stream.readline(_KEPT):
            tail += chunk
            del tail[:-_KEPT]
            if echo:
                echo(chunk.decode(errors="replace").rstrip("\n"))


class _Keeper(server.Server):
    def _launch(self, job: dict[str, Any]) -> int:
        with tempfile.TemporaryFile() as prompt:  # unlike a pipe, it need not be read
            prompt.write(job["prompt"].encode())
            prompt.seek(0)
            process = subprocess.Popen(
                job["command"], shell=True, stdin=prompt, cwd=job["cwd"], env=job["env"]
            )
        self._workers[process.pid] = process
        return process.pid


def _keep() -> None:
    if not (request := sys.stdin.readline()).endswith("\n"):
        return
    server.adopt_orphans()
    keeper = _Keeper(fork=False)
    pid = keeper.start(json.loads(request) | {"log": ""})
    line_open = threading.Thread(target=sys.stdin.read, daemon=True)
    line_open.start()
    while (code := keeper.poll(pid)) is None and line_open.is_alive():
        line_open.join(0.02)
    keeper.end(pid)
    os._exit(1 if code is None else code if code >= 0 else 128 - code)


if __name__ == "__main__":
    _keep()
