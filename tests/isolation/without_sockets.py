"""Deny this process and its children every call on a socket, as an agent's sandbox may. Then use
check, a batch, the grader and the loop, and leave three of them hanging for the test to kill."""

import ctypes
import os
import platform
import socket
import struct
import sys
import threading
import time
import traceback
from pathlib import Path
from types import SimpleNamespace

# socket, connect, accept, sendto, recvfrom, sendmsg, recvmsg, shutdown, bind, listen, getsockname,
# getpeername, socketpair, setsockopt, getsockopt, and accept4
DENIED = {"x86_64": [*range(41, 56), 288], "aarch64": [*range(198, 213), 242]}

PROBLEM = """import torch
class Model(torch.nn.Module):
    def forward(self, x):
        return x * 2
get_inputs = lambda: [torch.randn(8)]
get_init_inputs = lambda: []
"""
RIGHT = PROBLEM.replace("x * 2", "x + x")


def deny_sockets():
    load_number, if_equal, give = 0x20, 0x15, 0x06
    steps = [(load_number, 0, 0, 0)]
    for number in DENIED[platform.machine()]:
        steps += [(if_equal, 0, 1, number), (give, 0, 0, 0x50001)]  # EPERM
    steps.append((give, 0, 0, 0x7FFF0000))  # allow
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    prctl = ctypes.CDLL(None).prctl
    no_new_privileges, set_seccomp, by_filter = 38, 22, 2
    assert prctl(no_new_privileges, 1, 0, 0, 0) == 0
    assert prctl(set_seccomp, by_filter, program, 0, 0) == 0
    try:
        socket.socketpair()
    except PermissionError:
        return
    raise AssertionError("the filter denies nothing")


def main(root):
    def write(name, text):
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(text)
        return root / name

    def beside(function, *args, **kwargs):
        threading.Thread(target=function, args=args, kwargs=kwargs, daemon=True).start()

    from harness_min import check, loop
    from harness_min.batch.run import run
    from harness_min.course.grader.client import Grader

    hang = f"import os, time\nopen(f'{root}/{{os.getpid()}}.hangs', 'w')\ntime.sleep(600)\n"
    for name, candidate in (("a.py", RIGHT), ("b.py", hang)):
        problem = write(f"problems/{name}", PROBLEM)
        write(f"candidates/{name}", candidate)
    out, options = root / "batch.jsonl", {"allow_library": True}
    beside(run, "check", root / "problems", root / "candidates", out, options, "cpu")

    verdict = check(problem, root / "candidates/a.py", allow_library=True, device="cpu")
    assert verdict.passed, verdict

    loop.init(root / "work", problem, allow_library=True)
    agent, judge = f"cp {root}/candidates/a.py solution/model_new.py", loop.Judge(device="cpu")
    (experiment,) = loop.optimize(root / "work", agent, rounds=1, judge=judge).experiments
    assert experiment.verdict.passed, experiment

    tests = write("exercise/test_answer.py", "def test_it(answer): assert answer.module.one == 1")
    exercise, grader = SimpleNamespace(tests=tests, needs="cpu", speed=None), Grader(device="cpu")
    assert grader.grade(exercise, write("right.py", "one = 1")).status == "solved"

    while not (out.exists() and out.read_text().endswith("\n")):
        time.sleep(0.1)
    assert '"status": "pass"' in out.read_text(), out.read_text()
    beside(grader.grade, exercise, write("hangs.py", hang))
    loop.optimize(root / "work", f"touch {root}/$$.hangs; sleep 600", rounds=1, judge=judge)


if __name__ == "__main__":
    deny_sockets()
    try:
        main(Path(sys.argv[1]))
    finally:  # it should have been killed, and the threads would keep it waiting
        traceback.print_exc()
        os._exit(1)
