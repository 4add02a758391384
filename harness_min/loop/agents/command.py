"""An agent that is a shell command. It leaves no process behind, even if the loop is killed."""

import contextlib
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import IO

from harness_min import credentials
from harness_min.isolation.supervisor import Child
from harness_min.loop import text
from harness_min.loop.agents.base import Agent, Reply
from harness_min.loop.store.layout import WorkspaceError

_SHELL = [os.environ.get("COMSPEC", "cmd"), "/c"] if sys.platform == "win32" else ["/bin/sh", "-c"]
_KEPT = 2**17  # bytes from the end of each stream


class Command(Agent):
    def __init__(self, command: str, mask: credentials.Mask, echo: text.Say | None = None) -> None:
        if not command.strip():
            raise WorkspaceError("The command of an agent or a reviewer is empty.")
        self._command, self._echo = command, echo
        self.name = text.line(mask.command(command), 200)

    def ask(self, prompt: str, folder: Path, variables: Mapping[str, str], timeout: float) -> Reply:
        # The agent can then run harness-min, even if our environment was never activated.
        path = os.pathsep.join(
            [os.environ.get("PATH", os.defpath), os.path.dirname(sys.executable)]
        )
        environment = {**os.environ, **variables, "PATH": path}
        return _run(self._command, prompt, folder, environment, timeout, self._echo)


def _run(
    command: str,
    prompt: str,
    folder: Path,
    environment: Mapping[str, str],
    timeout: float,
    echo: text.Say | None = None,
) -> Reply:
    with tempfile.TemporaryFile() as stdin:  # unlike a pipe, it need not be read
        stdin.write(prompt.encode())
        stdin.seek(0)
        streams = {"stdin": stdin, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        child = Child.command([*_SHELL, command], environment, "", cwd=folder, **streams)
    assert child.process
    tails = bytearray(), bytearray()
    readers = [
        threading.Thread(target=_drain, args=(stream, tail, echo), daemon=True)
        for stream, tail in zip((child.process.stdout, child.process.stderr), tails, strict=True)
    ]
    with contextlib.closing(child):
        for reader in readers:
            reader.start()
        code = child.wait(timeout)
    for reader in readers:
        reader.join(5)
    return Reply(tails[0].decode(errors="replace"), tails[1].decode(errors="replace"), code)


def _drain(stream: IO[bytes], tail: bytearray, echo: text.Say | None) -> None:
    with stream:
        while chunk := stream.readline(_KEPT):
            tail += chunk
            del tail[:-_KEPT]
            if echo:
                echo(chunk.decode(errors="replace").rstrip("\n"))
