"""Where things are in a workspace. Paths are relative to its root, with forward slashes."""

import os

FORMAT = 2  # format 1 lacks candidates of several files, and is read as it is

SOLUTION = "solution"
MAIN = "model_new.py"  # the file of a candidate that defines ModelNew
PROBLEM = f"{SOLUTION}/model.py"
CANDIDATE = f"{SOLUTION}/{MAIN}"
SUMMARY = "experiments/summary.md"
LESSONS = "experiments/LESSONS.md"
RUNS = "experiments/runs.jsonl"
REPORT = "experiments/report.html"
PATTERNS = "learned-patterns"
SETTINGS = ".harness/workspace.json"
START = ".harness/start.py"
START_SIBLINGS = ".harness/start"
LEDGER = ".harness/ledger"
LOCK = ".harness/.lock"

# The harness alone writes in these folders.
RECORDS = (".harness", "experiments", PATTERNS)
# These are the user's to edit, except during an agent's turn.
INSTRUCTIONS = ("AGENTS.md", "CLAUDE.md", ".claude/settings.json")
# What the harness puts in an experiment's folder, beside the candidate's files.
_OWN = (
    *("experiment.json", "verdict.json", "result.md", "prompt.md", "change.diff", "profile.txt"),
    *("bench.log", "agent.log", "review.log", SOLUTION),
)

Folder = str | os.PathLike[str]
Files = dict[str, bytes]
Links = dict[str, str]  # symbolic links, and what each points to


class WorkspaceError(Exception):
    """A workspace, or an argument, cannot be used. The message says why."""


def experiment(number: int, name: str = MAIN) -> str:
    return f"experiments/{number:03}/{name}"


def snapshot(number: int, path: str) -> str:
    """Where an experiment keeps a file of its candidate, out of the way of the harness's own."""
    taken = path.partition("/")[0].lower() in _OWN
    return experiment(number, f"{SOLUTION}/{path}" if taken else path)


def below(files: Files, folder: str) -> Files:
    """The files in a folder, by their paths within it."""
    inside = (path for path in files if path.startswith(f"{folder}/"))
    return {path.removeprefix(f"{folder}/"): files[path] for path in inside}
