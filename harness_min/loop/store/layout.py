"""Where things are in a workspace. Paths are relative to its root, with forward slashes."""

import os

FORMAT = 1

PROBLEM = "solution/model.py"
CANDIDATE = "solution/model_new.py"
SUMMARY = "experiments/summary.md"
LESSONS = "experiments/LESSONS.md"
RUNS = "experiments/runs.jsonl"
REPORT = "experiments/report.html"
PATTERNS = "learned-patterns"
SETTINGS = ".harness/workspace.json"
START = ".harness/start.py"
LEDGER = ".harness/ledger"
LOCK = ".harness/.lock"

# The harness alone writes in these folders.
RECORDS = (".harness", "experiments", PATTERNS)
# These are the user's to edit between rounds, and nobody's during one.
INSTRUCTIONS = ("AGENTS.md", "CLAUDE.md", ".claude/settings.json")

Folder = str | os.PathLike[str]
Files = dict[str, bytes]


class WorkspaceError(Exception):
    """A workspace, or an argument, cannot be used. The message says why."""


def experiment(number: int, name: str = "model_new.py") -> str:
    return f"experiments/{number:03}/{name}"
