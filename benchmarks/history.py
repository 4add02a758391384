"""Judge the steps of a tuning history that have no verdict yet, or make one from a workspace.

python -m benchmarks.history cross_entropy                    needs a GPU to itself
python -m benchmarks.history flash_attention --from WORKSPACE

A history is a folder in harness_min/data/histories: one whole candidate file for each step, and
history.json. To add a step, save its file and append {"file", "idea", "prediction"} to "steps".
A verdict is saved as it arrives, a failure too, and is never replaced.
"""

import argparse
import datetime
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from harness_min import SetupError, atomic, bench
from harness_min.backends import devices
from harness_min.judge.verdict import relative_to
from harness_min.loop import Workspace, WorkspaceError

SCHEMA = 1
FOLDER = Path(__file__).parents[1] / "harness_min" / "data" / "histories"


def read(file: Path) -> dict[str, Any]:
    """Return a history. Raises ValueError if it is unreadable, or a step is incomplete."""
    try:
        history: dict[str, Any] = json.loads(file.read_text(encoding="utf-8"))
    except (OSError, ValueError) as error:
        raise ValueError(f"{file} cannot be read: {error}") from None
    if not (isinstance(history, dict) and isinstance(history.get("steps"), list)):
        raise ValueError(f'{file} has no list of "steps".')
    if history.get("schema") != SCHEMA:
        raise ValueError(f"{file} has schema {history.get('schema')!r}, and this reads {SCHEMA}.")
    if not isinstance(history.get("problem"), str):
        raise ValueError(f'{file} names no "problem".')
    for number, step in enumerate(history["steps"], 1):
        for key in ("file", "idea", "prediction"):
            if not (isinstance(step, dict) and isinstance(step.get(key), str) and step[key]):
                raise ValueError(f'Step {number} has no "{key}". Write it before measuring.')
        if not (file.parent / step["file"]).is_file():
            raise ValueError(f"Step {number} names {step['file']}, which is not in {file.parent}.")
    return history


def write(file: Path, history: dict[str, Any]) -> None:
    atomic.write(file, json.dumps(history, indent=1) + "\n")


def export(workspace: Workspace, file: Path) -> None:
    """Copy a workspace's judged experiments, and their verdicts, into a new history."""
    if file.parent.exists():
        raise ValueError(f"{file.parent} exists. Remove it first, or choose another name.")
    judged = [(e, e.verdict) for e in workspace.experiments if e.verdict is not None]
    if not any(verdict.sides for _, verdict in judged):
        raise ValueError(f"Nothing in {workspace.root} was timed.")
    steps = []
    for e, verdict in judged:
        for path, content in e.candidate.items():
            atomic.write((file.parent / verdict.candidate).parent / path, content)
        verdict = relative_to(workspace.root, verdict)
        said = {"idea": e.note.idea, "prediction": e.note.prediction, "lesson": e.note.lesson}
        found = {"outcome": e.outcome, "gain": e.gain, "verdict": verdict.to_dict()}
        steps.append({"file": verdict.candidate} | said | found)
    last, verdict = judged[-1]
    stamp = {"gpu": verdict.device, "date": last.date[:10], "versions": verdict.versions}
    write(file, {"schema": SCHEMA, "problem": workspace.settings.problem, **stamp, "steps": steps})


def judge(file: Path) -> None:
    """Fill in the missing verdicts. Raises ValueError at the first step that cannot be judged."""
    history = read(file)
    waiting = [step for step in history["steps"] if not step.get("verdict")]
    if not waiting:
        print("Every step has its verdict.")
        return
    device = devices.choose("cuda")
    gpu = devices.name(device)
    if history.get("gpu") not in (None, gpu):
        raise ValueError(f"The earlier steps were timed on {history['gpu']}, and this is {gpu}.")
    for step in waiting:
        verdict = bench(history["problem"], file.parent / step["file"], device=str(device))
        if verdict.status not in ("pass", "fail"):
            raise ValueError(f"{step['file']} was not judged ({verdict.reason}): {verdict.message}")
        # The verdict names the file by its path on this machine, which means nothing elsewhere.
        folder = json.dumps(f"{file.parent}/")[1:-1]
        step["verdict"] = json.loads(verdict.to_json().replace(folder, ""))
        today = datetime.date.today().isoformat()
        history |= {"gpu": gpu, "date": today, "versions": verdict.versions}
        write(file, history)
        outcome = f"{verdict.candidate_ms:.4f} ms" if verdict.passed else verdict.message
        print(f"{step['file']}: {verdict.status}, {outcome}", flush=True)


def folder_name(text: str) -> str:
    if not text.isidentifier():
        raise argparse.ArgumentTypeError(f"{text!r} is not made of letters, digits and _ alone")
    return text


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("name", type=folder_name, help="a folder of data/histories")
    parser.add_argument("--from", dest="workspace", help="make the history from this workspace")
    args = parser.parse_args(argv)
    try:
        file = FOLDER / args.name / "history.json"
        if args.workspace:
            export(Workspace(args.workspace), file)
        else:
            judge(file)
    except (ValueError, SetupError, WorkspaceError) as error:
        parser.error(str(error))
    return 0


if __name__ == "__main__":
    sys.exit(main())
