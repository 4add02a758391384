"""Run a batch into a JSON Lines file, from which it can resume."""

import queue
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from harness_min import credentials
from harness_min.backends import devices
from harness_min.batch import results
from harness_min.batch.pairs import Pair, find_pairs
from harness_min.batch.process import Judge
from harness_min.batch.results import Record, Results
from harness_min.batch.summary import Summary
from harness_min.judge.verdict import NEXT_DOOR, Refusal

Progress = Callable[[int, int], None]  # is given the pairs that are done, and all of them


def run(
    command: str,
    problems: Path,
    candidates: Path,
    out: Path,
    options: Mapping[str, Any],
    device: str = "auto",
    progress: Progress = lambda done, total: None,
) -> Summary:
    """Append one verdict a line to `out`, for each pair that has none there that still stands.

    `options` are `check`'s or `bench`'s.
    """
    pairing = find_pairs(problems, candidates)
    try:
        places = devices.every(device)
    except ValueError as error:
        raise Refusal("usage", str(error)) from None
    with results.opened(out) as file:
        records, resumed = _judge(command, pairing.pairs, options, places, file, progress)
        declared = dict(records)
        # These are right as declared, but the judge does not time what it fails.
        if command == "bench" and (
            again := [p for p in records if records[p]["reason"] in NEXT_DOOR]
        ):
            narrow = {**options, "as_declared": True}
            declared |= _judge(command, again, narrow, places, file, progress)[0]
    both = None if options.get("as_declared") else list(declared.values())
    return Summary(command, list(records.values()), pairing, resumed, both)


def _judge(
    command: str,
    pairs: list[Pair],
    options: Mapping[str, Any],
    places: list[Any],
    file: Results,
    progress: Progress,
) -> tuple[dict[Pair, Record], int]:
    """Return a record for each pair, and how many of them the file had already."""
    setting = command, sorted(options.items()), devices.name(places[0]), devices.versions()
    rivals, mask = [Path(rival) for rival in options.get("against", [])], credentials.Mask()

    def key(pair: Pair) -> str:
        return results.key((setting, pair.name), [pair.problem, pair.candidate, *rivals])

    keys = {pair: key(pair) for pair in pairs}
    done = {pair: file.records[keys[pair]] for pair in pairs if file.stands(keys[pair])}
    resumed, writing = len(done), threading.Lock()
    todo: queue.SimpleQueue[Pair] = queue.SimpleQueue()
    for pair in pairs:
        if pair not in done:
            todo.put(pair)

    def record(pair: Pair, verdict: Record) -> None:
        # If a file was saved meanwhile, nothing says which version was judged.
        settled = keys[pair] if key(pair) == keys[pair] else ""
        with writing:
            done[pair] = mask.within(verdict) | {"task": pair.name, "key": settled}
            done[pair]["as_declared"] = bool(options.get("as_declared"))
            file.add(done[pair])
            progress(len(done), len(pairs))

    progress(resumed, len(pairs))
    judges = [Judge(command, {**options, "device": str(place)}) for place in places]
    with ThreadPoolExecutor(len(judges)) as threads:
        try:
            list(threads.map(lambda judge: judge.work(todo, record), judges))
        finally:
            for judge in judges:
                judge.stop()
    return {pair: done[pair] for pair in pairs}, resumed
