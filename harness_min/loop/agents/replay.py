"""The built-in agent. It needs no model: it submits the candidates of a recorded tuning history.

Only the files and their authors' words are replayed. Every verdict is new; the timings of the
first time are shown beside it, labelled as recorded.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from harness_min.judge.verdict import Verdict
from harness_min.loop import text
from harness_min.loop.agents.base import Agent, Reply
from harness_min.loop.store import layout, solution
from harness_min.loop.store.experiment import Note, Recorded
from harness_min.loop.store.layout import Files, WorkspaceError
from harness_min.loop.store.workspace import Workspace

HISTORIES = Path(__file__).parents[2] / "data" / "histories"
LABEL = "replay of "


@dataclass(frozen=True)
class Step:
    files: Files
    note: Note
    recorded: Recorded | None


class Replay(Agent):
    """`origin` is a shipped history's name, a folder with a history.json, or a workspace."""

    def __init__(self, origin: str, workspace: Workspace) -> None:
        shipped = sorted(file.parent.name for file in HISTORIES.glob("*/history.json"))
        name = origin or workspace.settings.problem
        folder = Path(name).expanduser().resolve()
        self._workspace = workspace
        self.name = f"{LABEL}recorded candidates ({text.line(folder.name)})"
        if name in shipped:
            problem, self.steps = _history(HISTORIES / name)
            self.name = f"{LABEL}model-written candidates ({name})"
            if problem != workspace.settings.problem:
                raise WorkspaceError(
                    f"The history {name} is of the problem {problem}, and this workspace is for "
                    f"{workspace.settings.problem}."
                )
        elif origin and folder == workspace.root:
            raise WorkspaceError(
                "A workspace cannot replay itself. Make a new one to replay it in."
            )
        elif origin and (folder / "history.json").is_file():
            _, self.steps = _history(folder)
        elif origin and (folder / layout.LEDGER).is_dir():
            judged = [e for e in Workspace(folder).experiments if e.verdict is not None]
            self.steps = [
                Step(e.candidate, e.note, _recorded(e.verdict) or e.recorded) for e in judged
            ]
        else:
            raise WorkspaceError(
                f"There is no history of {name} to replay. Give replay:FOLDER, with a history.json "
                f"or a workspace, or use a problem that has a history: {', '.join(shipped)}."
            )

    def exhausted(self) -> bool:
        return self._played() >= len(self.steps)

    def ask(self, prompt: str, folder: Path, variables: Mapping[str, str], timeout: float) -> Reply:
        step = self.steps[self._played()]
        note = step.note
        said = {"IDEA": note.idea, "PREDICTION": note.prediction, "LESSON": note.lesson}
        said["TAGS"] = ", ".join(note.tags)
        said["STATUS"] = "keep" * note.keep
        output = "".join(f"{k}: {text.line(words)}\n" for k, words in said.items() if words)
        return Reply(output, files=step.files, recorded=step.recorded)

    def _played(self) -> int:
        own = [e for e in self._workspace.experiments if e.agent == self.name]
        return sum(e.outcome != "interrupted" for e in own)


def _recorded(verdict: Verdict | None) -> Recorded | None:
    if verdict is not None and (side := verdict.side("candidate")):
        return Recorded(verdict.device, side.ms, side.speedup)
    return None


def _history(folder: Path) -> tuple[str, list[Step]]:
    file = folder / "history.json"
    try:
        history = json.loads(file.read_bytes())
        if history["schema"] != 1:
            raise ValueError(f"its schema is {history['schema']!r}, and this harness reads 1")
        steps = []
        for step in history["steps"]:
            if folder.resolve() not in (folder / step["file"]).resolve().parents:
                raise ValueError(f"{step['file']} is outside its folder")
            said = [str(step.get(key) or "") for key in ("idea", "prediction", "lesson")]
            note = Note(idea=said[0], prediction=said[1], lesson=said[2])
            script = folder / step["file"]
            files = solution.beside(script) | {layout.MAIN: script.read_bytes()}
            verdict = Verdict.from_dict(step["verdict"]) if step.get("verdict") else None
            steps.append(Step(files, note, _recorded(verdict)))
        return str(history["problem"]), steps
    except (OSError, ValueError, KeyError, TypeError) as error:
        why = f"it has no {error}" if isinstance(error, KeyError) else error
        raise WorkspaceError(f"Cannot replay {file}: {why}.") from None
