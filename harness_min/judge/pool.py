"""The judge's line to the warm servers. This module must not import torch: see `warm`."""

import contextlib
import json
import subprocess
import tempfile
import threading
from typing import Any

from harness_min import languages
from harness_min.backends import children
from harness_min.judge.verdict import Refusal

# These change from call to call under pytest or a shell, and mean nothing to a worker.
_VOLATILE = ("PYTEST_CURRENT_TEST", "PWD", "OLDPWD", "_")


class Server:
    def __init__(self, environment: dict[str, str]) -> None:
        self.environment = environment
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        self._lock = threading.Lock()
        self.process = subprocess.Popen(
            children.command(
                "harness_min.judge.worker.server", "fork" if children.may_fork() else "spawn"
            ),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            env=environment,
            text=True,
            start_new_session=True,  # Ctrl-C is the judge's to handle
        )

    def ask(self, method: str, argument: Any) -> Any:
        assert self.process.stdin and self.process.stdout
        with self._lock:
            try:
                self.process.stdin.write(json.dumps([method, argument]) + "\n")
                self.process.stdin.flush()
                return json.loads(self.process.stdout.readline())
            except (OSError, ValueError):
                self.close()
                self._errors.seek(0)
                why = self._errors.read()[-2000:].decode(errors="replace")
                raise Refusal("environment", f"The worker server stopped.\n{why}".strip()) from None
            except BaseException:  # interrupted: its late answer must not meet the next question
                self.close()
                raise

    def close(self) -> None:
        """Hang up. The server then ends its workers and exits."""
        assert self.process.stdin
        with contextlib.suppress(OSError):
            self.process.stdin.close()

    @property
    def usable(self) -> bool:
        return self.process.poll() is None and not (
            self.process.stdin and self.process.stdin.closed
        )


_servers: dict[bool, Server] = {}


def warm(gpu: bool) -> Server:
    """Return the server for GPU or for CPU workers, starting it if need be.

    A CPU worker sees no GPU, hence two. Calling this before
    importing torch lets the two imports overlap.
    """
    environment = {
        name: value for name, value in children.environment().items() if name not in _VOLATILE
    }
    if not gpu:
        environment |= {"CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": ""}
    server = _servers.get(gpu)
    if server and server.usable and _settings(server.environment) == _settings(environment):
        return server
    if server:
        server.close()
    _servers[gpu] = Server(environment)
    return _servers[gpu]


def _settings(environment: dict[str, str]) -> dict[str, str]:
    """Leave out what torch writes into the environment by itself, on import or on first use."""
    own = ("CUDA_MODULE_LOADING", "KMP_", *languages.SET_ON_USE)
    return {name: value for name, value in environment.items() if not name.startswith(own)}
