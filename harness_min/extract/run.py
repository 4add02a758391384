"""`extract`: compile every problem, many at once, then judge them, one at a time on each GPU."""

import datetime
import os
import queue
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar
from unittest import mock

import torch

from harness_min.backends import devices, interpreter
from harness_min.batch.pairs import Pair
from harness_min.batch.process import Judge
from harness_min.extract import inductor, sources, summary, worker
from harness_min.extract.record import Record
from harness_min.extract.sources import Source
from harness_min.extract.store import Store
from harness_min.isolation import timeouts
from harness_min.judge import pool
from harness_min.judge.verdict import Refusal

T = TypeVar("T")
RECORDED = Path(__file__).parents[1] / "data" / "extracted"
DEFAULT_TIMEOUT = 600.0
_MOST_JOBS = 8


def extract(
    problems: Sequence[str | os.PathLike[str]] | str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    max_autotune: bool = False,
    jobs: int | None = None,
    device: str = "auto",
    timeout: float = DEFAULT_TIMEOUT,
    overrides: Mapping[str, Any] | None = None,
    progress: Callable[[Record], None] = lambda record: None,
) -> summary.Summary:
    """Extract into `out`, and leave alone what an earlier run settled there.

    problems      KernelBench files, folders of them, or names of the library's problems
    max_autotune  compile in the mode max-autotune-no-cudagraphs
    jobs          how many problems compile at once for each GPU
    timeout       the seconds that one problem may take to compile, and again to be judged
    overrides     new values for the problems' module-level sizes
    progress      is called when a problem has been compiled, and when it has been judged

    A problem's trouble goes into its record. Only wrong use, or no GPU, raises a Refusal.
    """
    try:
        timeouts.validate(timeout)
    except ValueError as error:
        raise Refusal("usage", str(error)) from None
    if jobs is not None and jobs < 1:
        raise Refusal("usage", f"At least one problem must compile at a time, not {jobs}.")
    store = Store(Path(out))
    try:
        listed = [problems] if isinstance(problems, str | os.PathLike) else problems
        found, gpus = sources.find(listed, store.root), _gpus(device)
        jobs = jobs or max(1, min(_MOST_JOBS, (os.cpu_count() or 1) // len(gpus)))
        with store.open(), mock.patch.dict(os.environ, inductor.assembler()):
            run = _Run(store, gpus, max_autotune, timeout, dict(overrides or {}), progress)
            try:
                return run.finish(found, jobs)
            finally:
                summary.plot(store.index(), store.root / "speedups.svg")
    except OSError as error:
        raise Refusal("usage", f"Cannot use {error.filename or out}: {error.strerror}.") from None


def _gpus(wanted: str) -> list[torch.device]:
    try:
        found = devices.every(wanted)
    except ValueError as error:
        raise Refusal("usage", str(error)) from None
    if found[0].type != "cuda" or torch.version.hip:
        raise Refusal(
            "needs_gpu",
            "Extracting needs an NVIDIA GPU: torch.compile writes Triton only for a GPU, and picks "
            f"a configuration by timing it there. To read a recorded extraction, see {RECORDED}.",
        )
    if not interpreter.installed():
        raise Refusal("needs_triton", "torch.compile needs Triton, which is not installed here.")
    return found


class _Stopped(Exception):
    pass


class _Run:
    def __init__(
        self,
        store: Store,
        gpus: list[torch.device],
        max_autotune: bool,
        timeout: float,
        overrides: dict[str, Any],
        progress: Callable[[Record], None],
    ) -> None:
        self._store, self._gpus, self._max_autotune = store, gpus, max_autotune
        self._timeout, self._overrides, self._progress = timeout, overrides, progress
        self._gpu, self._versions = devices.name(gpus[0]), devices.versions()
        self._setting = (max_autotune, sorted(overrides.items()), self._gpu, self._versions)
        self._records: dict[str, Record] = {}
        self._saving, self._stop = threading.Lock(), threading.Event()

    def finish(self, found: list[Source], jobs: int) -> summary.Summary:
        for source in found:
            old = self._store.find(source.name)
            if old and old.key == source.key(self._setting) and old.status != "failed":
                self._records[source.name] = old
        resumed = sum(record.status != "pending" for record in self._records.values())
        todo = [source for source in found if source.name not in self._records]
        judges = [Judge("bench", {"device": str(g), "timeout": self._timeout}) for g in self._gpus]
        with ThreadPoolExecutor(len(self._gpus) * jobs) as self._threads:
            try:
                for judge in judges if todo else []:
                    judge.start()
                crowded = self._compile(todo, jobs, retry=jobs > 1 and len(todo) > 1)
                self._compile(crowded, jobs=1, retry=False)
                self._judge([self._records[source.name] for source in found], judges)
            finally:  # on Ctrl-C too, before the threads are waited for
                self._stop.set()
                for judge in judges:
                    judge.stop()
        return summary.Summary(self._store.root, [self._records[s.name] for s in found], resumed)

    def _compile(self, todo: list[Source], jobs: int, retry: bool) -> list[Source]:
        """Return the problems that ran out of memory beside others, if they may `retry` alone."""
        if not todo:
            return []
        pool.warm(gpu=True)  # before any thread asks for it
        waiting, crowded = _queued(todo), []

        def work(gpu: torch.device) -> None:
            while not self._stop.is_set():
                try:
                    source = waiting.get_nowait()
                except queue.Empty:
                    return
                record = worker.compile_into(
                    self._blank(source), source, self._overrides, gpu, self._timeout, self._idle
                )
                if retry and record.reason == "out_of_memory":
                    crowded.append(source)
                else:
                    self._save(record)

        list(self._threads.map(work, self._gpus * jobs))
        return crowded

    def _judge(self, records: list[Record], judges: list[Judge]) -> None:
        pending = [record for record in records if record.status == "pending"]
        pairs = _queued(
            [Pair(r.name, r.folder / "model.py", r.folder / "candidate.py") for r in pending]
        )

        def settle(pair: Pair, verdict: dict[str, Any]) -> None:
            record = self._records[pair.name]
            record.settle(verdict | _relative(verdict))
            self._save(record)

        list(self._threads.map(lambda judge: judge.work(pairs, settle), judges))

    def _blank(self, source: Source) -> Record:
        folder = self._store.blank(source.name)
        for name, content in source.siblings.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        return Record(
            source.name,
            source.key(self._setting),
            source.sha256,
            self._gpu,
            datetime.date.today().isoformat(),
            self._versions,
            self._max_autotune,
            {name: repr(value) for name, value in self._overrides.items()},
            folder=folder,
        )

    def _save(self, record: Record) -> None:
        with self._saving:
            self._store.save(record)
            self._records[record.name] = record
            self._progress(record)

    def _idle(self) -> None:
        if self._stop.is_set():
            raise _Stopped


def _queued(items: list[T]) -> "queue.SimpleQueue[T]":
    waiting: queue.SimpleQueue[T] = queue.SimpleQueue()
    for item in items:
        waiting.put(item)
    return waiting


def _relative(verdict: dict[str, Any]) -> dict[str, Any]:
    """Name the files from within their folder, which moves once it is judged."""
    sides = [
        side | {"name": "candidate.py"} if side["role"] == "candidate" else side
        for side in verdict["sides"]
    ]
    repeat = f"harness-min bench model.py candidate.py --seed {verdict['seed']}"
    return {"problem": "model.py", "candidate": "candidate.py", "sides": sides, "repeat": repeat}
