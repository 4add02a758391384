"""An agent is anything that takes a prompt in a folder and replies. So is a reviewer."""

import os
import re
import sys
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path

from harness_min.loop import text
from harness_min.loop.agents import keeper
from harness_min.loop.agents.keeper import Reply
from harness_min.loop.store.experiment import Note
from harness_min.loop.store.layout import WorkspaceError

Function = Callable[[str, Path], str | None]
Say = Callable[[str], None]
NOT_STARTED = (126, 127)  # how a shell says that it could not run a command

_FIELD = re.compile(r"[\s>*_`#-]*(IDEA|PREDICTION|LESSON|TAGS|STATUS)[*_`]*:(?:\*\*)?(.*)")
_SECRET = re.compile(r"""((?:key|token|secret|password)\w*=)("[^"]*"|'[^']*'|\S+)""", re.I)


class Agent:
    name: str

    def ask(self, prompt: str, folder: Path, variables: Mapping[str, str], timeout: float) -> Reply:
        raise NotImplementedError

    def exhausted(self) -> bool:
        return False


class Command(Agent):
    def __init__(self, command: str, echo: Say | None = None) -> None:
        if not command.strip():
            raise WorkspaceError("The command of an agent or a reviewer is empty.")
        self._command, self._echo = command, echo
        self.name = text.line(_SECRET.sub(r"\1...", command), 200)  # the name goes into the record

    def ask(self, prompt: str, folder: Path, variables: Mapping[str, str], timeout: float) -> Reply:
        # The agent can then run harness-min, even if our environment was never activated.
        path = os.pathsep.join(
            [os.environ.get("PATH", os.defpath), os.path.dirname(sys.executable)]
        )
        environment = {**os.environ, **variables, "PATH": path}
        return keeper.run(self._command, prompt, folder, environment, timeout, self._echo)


class InProcess(Agent):
    """A Python function. It has no timeout."""

    def __init__(self, function: Function) -> None:
        self._function = function
        self.name = f"{getattr(function, '__name__', type(function).__name__)}()"

    def ask(self, prompt: str, folder: Path, variables: Mapping[str, str], timeout: float) -> Reply:
        try:
            return Reply(str(self._function(prompt, folder) or ""))
        except Exception:
            return Reply("", traceback.format_exc(), 1)


def make(spec: str | Function | Agent, echo: Say | None = None) -> Agent:
    if isinstance(spec, Agent):
        return spec
    if isinstance(spec, str):
        return Command(spec, echo)
    if callable(spec):
        return InProcess(spec)
    raise WorkspaceError(f"An agent is a command or a function, not a {type(spec).__name__}.")


def read_note(output: str, prompt: str) -> Note:
    """Take the last line of each kind. Some agents print their prompt, which does not count."""
    asked = {line.strip() for line in prompt.splitlines()}
    lines = [line.strip() for line in text.clean(output).splitlines()]
    lines = [line for line in lines if line and line not in asked]
    said = {found[1].upper(): found[2] for found in map(_FIELD.match, lines) if found}
    return note(
        said.get("IDEA", "" if said or not lines else lines[-1]),
        said.get("PREDICTION", ""),
        said.get("LESSON", ""),
        said.get("TAGS", "").split(","),
        said.get("STATUS", "").strip(" *`.").lower() == "done",
    )


def note(idea: str, prediction: str, lesson: str, tags: list[str], done: bool = False) -> Note:
    tags = [text.line(tag, 40).lower() for tag in tags if tag.strip()][:10]
    return Note(text.line(idea), text.line(prediction), text.line(lesson), tags, done)


def trouble(reply: Reply, timeout: float) -> str:
    """Say how a command went wrong, as the end of a sentence."""
    if reply.code is None:
        return f"was stopped after {timeout:.3g} s."
    last = text.clean(reply.errors or reply.output).strip().rpartition("\n")[2]
    return f"exited with status {reply.code}. {text.line(last, 300)}".strip()
