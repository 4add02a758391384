"""A judge in a process of its own, since a broken reference can cost it its GPU context."""

import functools
import importlib
import math
import queue
import threading
import traceback
from collections.abc import Callable
from typing import Any

import harness_min
from harness_min.batch.pairs import Pair
from harness_min.isolation import children, worker
from harness_min.isolation.supervisor import Child, StartError
from harness_min.judge import pool
from harness_min.judge.verdict import Verdict


class Judge:
    """One thread calls `work`. Any other may call `stop`."""

    def __init__(self, command: str, options: dict[str, Any]) -> None:
        self._command, self._options = command, options
        self._worker: worker.Worker[_Service] | None = None
        self._stopped = False
        self._busy = threading.Lock()

    def work(
        self, todo: "queue.SimpleQueue[Pair]", record: Callable[[Pair, dict[str, Any]], None]
    ) -> None:
        while not self._stopped:
            try:
                pair = todo.get_nowait()
            except queue.Empty:
                return
            with self._busy:
                if self._stopped:
                    return
                verdict = self._ask(pair)
                if verdict["status"] == "error":
                    self._end()
            if not self._stopped:
                record(pair, verdict)

    def stop(self) -> None:
        self._stopped = True
        with self._busy:
            self._end()

    def start(self) -> "worker.Worker[_Service]":
        """Begin the seconds of importing now. Otherwise the first pair does."""
        if not self._worker:
            preload = functools.partial(_preload, self._options["device"])
            environment = children.environment(HARNESS_MIN_PROGRESS="0")
            child = Child.python(worker.serve, preload, environment)
            # Each candidate has a timeout of its own, which the judge in there keeps.
            self._worker = worker.Worker(child, _Service, _explain, math.inf, self._idle)
        return self._worker

    def _ask(self, pair: Pair) -> dict[str, Any]:
        names = str(pair.problem), str(pair.candidate)
        try:
            return self.start().call(_Service.judge, self._command, *names, self._options)
        except (StartError, worker.Raised) as error:
            return Verdict(self._command, "environment", str(error), *names).to_dict()
        except worker.WorkerError:
            message = "The judge's process died while it ran the problem's reference."
            return Verdict(self._command, "broken_problem", message, *names).to_dict()

    def _idle(self) -> None:
        if self._stopped:
            raise worker.WorkerError("was stopped")

    def _end(self) -> None:
        if self._worker:
            self._worker.close()
            self._worker = None


class _Service:
    def judge(
        self, command: str, problem: str, candidate: str, options: dict[str, Any]
    ) -> dict[str, Any]:
        verdict: Verdict = getattr(harness_min, command)(problem, candidate, **options)
        return verdict.to_dict()


def _preload(device: str) -> None:
    pool.warm(gpu=device != "cpu")
    importlib.import_module("harness_min.judge.api")


def _explain(error: BaseException) -> tuple[str, str]:
    return "environment", "The judge failed:\n" + "".join(
        traceback.format_exception(error, limit=-3)
    )
