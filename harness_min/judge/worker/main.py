"""A worker process: connect to the judge, and answer its requests until it hangs up."""

import contextlib
import faulthandler
import json
import os
import pickle
import sys
from pathlib import Path
from typing import Any

import torch

from harness_min import languages
from harness_min.backends import internals
from harness_min.judge.worker import channel
from harness_min.judge.worker.faults import refusal_for
from harness_min.judge.worker.runner import Runner


def serve(job: dict[str, Any]) -> None:
    os.chdir(job["cwd"])
    log = os.open(job["log"], os.O_WRONLY | os.O_APPEND)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(log, 1)
    os.dup2(log, 2)
    sys.stdout = sys.stderr = open(1, "w", 1, "utf-8", "replace", closefd=False)  # noqa: SIM115
    sys.dont_write_bytecode = True
    sys.path[:] = job["path"]
    faulthandler.enable()
    connection = channel.connect(job["address"])
    channel.send(connection, job["token"].encode())
    device, runner = torch.device(job["device"]), None
    with contextlib.suppress(EOFError):
        while True:
            message = channel.receive(connection)
            ticket = None
            try:
                ticket, body = pickle.loads(message)
                method, arguments = pickle.loads(body)
                if method == "start":
                    runner, reply = _start(device, **arguments), {}
                else:
                    reply = getattr(runner, method)(**arguments)
            except BaseException as error:
                refusal = refusal_for(error, device)
                reply = {"refused": refusal.reason, "message": str(refusal)}
            channel.send(connection, json.dumps(reply | {"ticket": ticket}).encode())


def _start(device: torch.device, role: str, source: Any, tf32: bool) -> Any:
    """Return what answers the later requests: a Runner, or for a "tool" the source itself."""
    if device.type == "cpu":
        torch.set_num_threads(1)  # a forked process cannot use its parent's thread pool
    languages.prepare(device, source.content)
    if role == "compiled":  # while the judge checks the other sides
        internals.import_inductor()
    sys.path.insert(0, str(Path(source.path).parent))
    return source if role == "tool" else Runner(device, role, source, tf32)
