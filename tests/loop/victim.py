"""Kill a loop with SIGKILL at each moment in turn, and resume it. Run by test_resuming.py.

A moment is just before anything that changes the disk, in the loop or in its agent. Each victim is
a fork of this process, which has one thread and no torch.
"""

import itertools
import os
import shutil
import signal
import sys
from pathlib import Path

import yaml  # noqa: F401  (or every fork would import it)

from harness_min import loop
from harness_min.loop.report import chart
from harness_min.loop.store import witness
from tests.loop.scripted import ScriptedJudge, kernel

TIMES = [5, 1, 4]
WHOLE = {"model_new.py", "experiment.json", "result.md", "bench.log", "profile.txt", "change.diff"}


def agent(prompt, folder):
    played = sum(e.outcome != "interrupted" for e in loop.Workspace(folder).experiments)
    with (folder / "solution/model_new.py").open("w") as file:
        file.write(kernel(TIMES[played]))
    if played == 1:
        with (folder / "solution/model.py").open("a") as file:
            file.write("n = 1\n")
    (folder / "scratch").touch()


def run(root):
    return loop.optimize(root, agent, rounds=len(TIMES), judge=ScriptedJudge())


def killed(root, moment):
    """Return False if the loop ended before that moment came."""
    if pid := os.fork():
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        assert code in (0, -signal.SIGKILL), code
        return bool(code)
    count = itertools.count()

    def hook(event, arguments):
        writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if writes or event in ("os.rename", "os.remove"):
            # Not the judge's copies. In a folder that is not yet in place, one moment a file.
            unseen = "harness-min-" in str(arguments[0]) or (
                writes and ".draft/" in str(arguments[0])
            )
            if not unseen and next(count) == moment:
                os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(hook)
    run(root)
    os._exit(0)


def main(pristine, scratch):
    os.fsync = lambda descriptor: None  # it matters only if the machine dies too
    chart.speedups = lambda experiments: ""  # slow, and it writes nothing
    witness.DOUBT_NS = 0  # this agent is killed within microseconds of its last write
    problem = (pristine / "solution/model.py").read_bytes()
    for moment in itertools.count():
        root = shutil.copytree(pristine, scratch / str(moment))
        if not killed(root, moment):
            return moment
        seen = {}
        for folder in root.glob("experiments/[0-9]*"):
            seen |= {file: file.read_bytes() for file in folder.iterdir()}
            assert {file.name for file in folder.iterdir()} >= WHOLE, (moment, folder)
        if not loop.Workspace(root).runs:
            run(root)
        with (workspace := loop.Workspace(root)).locked():
            assert not workspace.changes() and not workspace.pending, moment
        kept = [e for e in workspace.experiments if e.outcome != "interrupted"]
        found = [(e.round, e.outcome, e.source.decode()) for e in kept]
        outcomes = ("promoted", "tampered", "promoted")
        assert found == list(zip((1, 2, 3), outcomes, map(kernel, TIMES), strict=True)), moment
        assert all(file.read_bytes() == content for file, content in seen.items()), moment
        assert workspace.candidate.read_text() == kernel(4), moment
        assert (root / "solution/model.py").read_bytes() == problem, moment
        assert len(loop.read_patterns(root)) == 2, moment
        shutil.rmtree(root)


if __name__ == "__main__":
    print(main(*map(Path, sys.argv[1:])))
