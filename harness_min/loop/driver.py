"""The loop. In each round an agent assesses, plans and implements; the harness does the rest."""

import datetime
import json
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness_min.backends import cache
from harness_min.isolation import timeouts
from harness_min.loop import logbook, stopping, text
from harness_min.loop.agents import base, prompts
from harness_min.loop.agents.base import Agent, Function, Say
from harness_min.loop.agents.replay import Replay
from harness_min.loop.agents.reviewer import Reviewer
from harness_min.loop.judging import Judge
from harness_min.loop.report import page
from harness_min.loop.stopping import Rules
from harness_min.loop.store import layout
from harness_min.loop.store.experiment import Attempt, Experiment, Note
from harness_min.loop.store.layout import Folder, WorkspaceError
from harness_min.loop.store.ledger import to_text
from harness_min.loop.store.patterns import Pattern, read_patterns
from harness_min.loop.store.workspace import Workspace

Spec = str | Function | Agent
_ROUNDS, _PLATEAU = 10, 5


@dataclass(repr=False)
class Result:
    workspace: Workspace
    stop: str  # a key of STOPS
    message: str
    experiments: list[Experiment]  # this run's, with those from before it was resumed

    @property
    def best(self) -> Experiment | None:
        return self.workspace.best

    @property
    def report(self) -> Path:
        return self.workspace.root / layout.REPORT

    def __repr__(self) -> str:
        return f"{self.workspace!r}\nStopped ({self.stop}). {self.message}"


def optimize(
    folder: Folder,
    agent: Spec | Sequence[Spec],
    *,
    reviewer: Spec | None = None,
    rounds: int | None = None,
    minutes: float | None = None,
    plateau: int | None = None,
    target: float | None = None,
    agent_timeout: float = 1800.0,
    patterns: Sequence[Folder] = (),
    judge: Judge | None = None,
    say: Say = lambda line: None,
    verbose: bool = False,
) -> Result:
    """Run rounds until a stop rule holds. After a kill, the same call goes on where it was.

    agent          a shell command, "replay", "replay:ORIGIN", or a function of (prompt, folder)
                   that returns its reply; several take turns
    reviewer       a command or a function, which can veto a promotion and declare the work done
    rounds         10 by default; a replay runs to its end
    minutes        the time for all the rounds
    plateau        stop after so many rounds without a promotion: 5 by default, 0 for never
    target         stop at this speed-up over the reference; 0 stops at the first right kernel
    agent_timeout  the seconds that a command may take for one turn
    patterns       other workspaces, or folders of learned patterns, for the prompts to draw on
    say            is given a line of progress at each step, and with `verbose` the agents' output
    """
    workspace = Workspace(folder)
    try:
        timeouts.validate(agent_timeout)
    except ValueError as error:
        raise WorkspaceError(f"--agent-timeout: {error}") from None
    echo = (lambda line: say(f"  | {text.clean(line)}")) if verbose else None
    specs = agent if isinstance(agent, Sequence) and not isinstance(agent, str) else [agent]
    team = [_enlist(spec, workspace, echo) for spec in specs]
    if not team:
        raise WorkspaceError("The loop needs an agent.")
    replays = [member for member in team if isinstance(member, Replay)]
    scripted = len(replays) == len(team)
    if rounds is None:
        rounds = sum(len(replay.steps) for replay in replays) + 1 if scripted else _ROUNDS
    if plateau is None:
        plateau = 0 if scripted else _PLATEAU
    rules = Rules(rounds, minutes, plateau, target, reviewer is not None)
    second = None if reviewer is None else Reviewer(base.make(reviewer, echo), agent_timeout)
    borrowed = [pattern for source in patterns for pattern in read_patterns(source)]
    with workspace.locked():
        loop = _Loop(workspace, team, second, rules, agent_timeout, borrowed, judge or Judge(), say)
        return loop.run()


def _enlist(spec: Spec, workspace: Workspace, echo: Say | None) -> Agent:
    if isinstance(spec, str) and spec.partition(":")[0] == "replay":
        return Replay(spec.partition(":")[2], workspace)
    return base.make(spec, echo)


@dataclass
class _Loop:
    workspace: Workspace
    team: list[Agent]
    reviewer: Reviewer | None
    rules: Rules
    agent_timeout: float
    borrowed: list[Pattern]
    judge: Judge
    say: Say

    def __post_init__(self) -> None:
        # A run is known by its options, so the same command finds its rounds again until it ends.
        names = [member.name for member in self.team]
        self._key = cache.key(names, self.rules, len(self.workspace.runs))[:12]
        self._error = ""

    def run(self) -> Result:
        workspace, gpu = self.workspace, self.judge.gpu()
        self.say(f"Judging on {gpu}." if gpu else "No GPU: nothing will be timed, only checked.")
        self.judge.require_ready(workspace)
        self._catch_up()
        while not (stop := self._stop(gpu)):
            self._play()
        code, message = stop
        if not gpu:
            message += " Nothing was timed: that needs a GPU."
        ending = {"format": layout.FORMAT, "run": self._key, "stop": code, "message": message}
        ending["date"] = datetime.datetime.now().astimezone().isoformat(timespec="seconds")
        workspace.append({layout.RUNS: f"{json.dumps(ending)}\n".encode()})
        page.write(workspace)
        return Result(workspace, code, message, self._so_far())

    def _so_far(self) -> list[Experiment]:
        return [e for e in self.workspace.experiments if e.run == self._key]

    def _stop(self, gpu: str | None) -> tuple[str, str] | None:
        if error := self._error or (self.reviewer and self.reviewer.broken):
            return "error", error
        stop = self.rules.stop(self.workspace, self._so_far(), gpu)
        if not stop and all(member.exhausted() for member in self.team):
            return "exhausted", stopping.STOPS["exhausted"]
        return stop

    def _catch_up(self) -> None:
        """Finish a killed round. Then record what the user left in the file, before it is reset."""
        workspace = self.workspace
        if attempt := workspace.pending:
            if attempt.source is not None:
                self.say("Resuming: the last candidate had not been judged.")
                self._settle(attempt)
            elif experiment := logbook.interrupt(workspace, attempt):
                self.say(repr(experiment))
        source = workspace.read_candidate()
        for _ in range(2):  # if the first finds tampering, the second judges the file
            if workspace.changes() or self._awaits_verdict(source):
                start = source == workspace.files[layout.START]
                idea = "The starting point." if start else "Found in the workspace."
                attempt = Attempt(run=self._key, note=Note(idea), source=to_text(source))
                workspace.save(attempt)
                self._settle(attempt)
        workspace.restore()

    def _awaits_verdict(self, source: bytes) -> bool:
        def settled(e: Experiment) -> bool:
            if e.verdict is None or e.round:
                return bool(e.round)
            return e.outcome != "not_judged" or e.run == self._key

        same = [e for e in self.workspace.experiments if e.source == source]
        blank = source in (b"", self.workspace.files[layout.PROBLEM])
        return not blank and not any(map(settled, same))

    def _play(self) -> None:
        workspace, run = self.workspace, self._so_far()
        able = [member for member in self.team if not member.exhausted()]
        agent = able[len(stopping.rounds_in(run)) % len(able)]
        number = len(stopping.rounds_in(workspace.experiments)) + 1
        if workspace.changes():  # between two rounds: not this agent's doing
            return self._catch_up()
        prompt = prompts.for_agent(workspace, self.judge, self.rules.reviewed, self.borrowed)
        attempt = Attempt(agent.name, number, self._key, logs={"prompt.md": prompt})
        timeout = min(self.agent_timeout, self.rules.seconds_left(run))
        variables = {"HARNESS_MIN_ROUND": str(number), "HARNESS_MIN_WORKSPACE": str(workspace.root)}
        self.say(f"Round {number}: {agent.name}")
        workspace.begin(attempt)
        started = time.monotonic()
        try:
            reply = agent.ask(prompt, workspace.root, variables, timeout)
        except KeyboardInterrupt:
            attempt.seconds = time.monotonic() - started
            logbook.interrupt(workspace, attempt)
            workspace.restore()
            raise
        source = workspace.read_candidate()
        attempt.source, attempt.seconds = to_text(source), time.monotonic() - started
        attempt.note = base.read_note(reply.output, prompt)
        attempt.logs["agent.log"] = reply.transcript
        if reply.code != 0:
            trouble = f"The agent {base.trouble(reply, timeout)}"
            attempt.failure = "agent_timeout" if reply.code is None else "agent_crashed", trouble
            if reply.code in base.NOT_STARTED and not reply.output:
                if source == workspace.best_source and not workspace.changes():
                    workspace.abandon()
                    raise WorkspaceError(f"{trouble}\nIts command is run in {workspace.root}.")
        workspace.save(attempt)
        self._settle(attempt)
        workspace.restore()

    def _settle(self, attempt: Attempt) -> None:
        if attempt.note.idea:
            self.say(f"  {text.line(attempt.note.idea, 200)}")
        try:
            experiment = logbook.settle(self.workspace, attempt, self.judge, self.reviewer)
        except KeyboardInterrupt:
            self.workspace.pause(attempt)
            raise
        self._error = stopping.fatal(experiment)
        self.say(f"  {text.line(repr(experiment), 400)}")
