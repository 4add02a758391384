"""Run one shell command, and leave none of its processes behind, even if the loop is killed."""

import contextlib
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from harness_min.isolation.supervisor import Child

_SHELL = [os.environ.get("COMSPEC", "cmd"), "/c"] if sys.platform == "win32" else ["/bin/sh", "-c"]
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


def _drain(stream: IO[bytes], tail: bytearray, echo: Callable[[str], None] | None) -> None:
    with stream:
        while chunk := stream.readline(_KEPT):
            tail += chunk
            del tail[:-_KEPT]
            if echo:
                echo(chunk.decode(errors="replace").rstrip("\n"))
