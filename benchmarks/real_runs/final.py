"""Time both arms' best kernels, eager and torch.compile in one run, on new values.

Only the declared size is tried, since each kernel met the other sizes in its round.
"""

import json
import tempfile
from dataclasses import asdict
from pathlib import Path

from benchmarks.real_runs.relay import ARMS, ROUNDS, Run
from harness_min import atomic, loop
from harness_min.judge.verdict import relative_to
from harness_min.loop.store import layout
from harness_min.tuning.race import race

FILE = "final.json"


def time(problem: Path) -> None:
    """`problem` is a study's folder for one problem. It is skipped until every round is played."""
    arms = [Run(problem / arm) for arm in ARMS]
    if (problem / FILE).exists() or any(len(run.played()) < ROUNDS for run in arms):
        return
    found: dict[str, object] = {"verdict": None, "dropped": {}}
    with tempfile.TemporaryDirectory() as name:
        stage, candidates = Path(name).resolve(), []
        atomic.write(stage / "model.py", (arms[0].root / layout.PROBLEM).read_bytes())
        for run in arms:
            if best := loop.Workspace(run.root).best:
                candidates.append(stage / f"{run.folder.name}.py")
                atomic.write(candidates[-1], best.source)
        if candidates:
            options = {"device": "cuda", "as_declared": True}
            verdict, dropped = race(str(stage / "model.py"), candidates, True, **options)
            refusals = {side: asdict(culprit) for side, culprit in dropped.items()}
            found["verdict"] = relative_to(stage, verdict).to_dict()
            found["dropped"] = json.loads(json.dumps(refusals).replace(f"{stage}/", ""))
            print(problem.name, verdict, *refusals, sep="\n", flush=True)
    atomic.write(problem / FILE, json.dumps(found, indent=1))
