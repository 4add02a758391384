"""Try every combination of values for a candidate's constants, without editing its file."""

import itertools
import math
import os
import symtable
import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field, replace
from importlib.util import decode_source
from typing import Any

import torch

from harness_min import tables
from harness_min.backends import devices
from harness_min.backends.errors import SetupError
from harness_min.judge import render
from harness_min.judge.problem import Problem
from harness_min.judge.request import display_name, read_candidate
from harness_min.judge.script import Script, describe
from harness_min.judge.verdict import REASONS, SCHEMA, Culprit, Refusal, Timed, Verdict
from harness_min.judge.worker.faults import refusal_for
from harness_min.tuning.race import race

MOST_VARIANTS = 64  # each holds a cache flush's worth of GPU memory, and lengthens every round


@dataclass
class Variant:
    """One setting of the constants. `timed` is None unless it was right, and a GPU timed it."""

    name: str
    setting: dict[str, Any]
    reason: str
    message: str  # why it was dropped, if it was
    timed: Timed | None = None


@dataclass(repr=False)
class Sweep:
    """The variants of one candidate, fastest first, and the verdict of their joint run."""

    verdict: Verdict
    variants: list[Variant] = field(default_factory=list)

    @property
    def best(self) -> Variant | None:
        return next((variant for variant in self.variants if variant.timed), None)

    def to_dict(self) -> dict[str, Any]:
        keys = ("status", "reason", "message", "device", "versions", "seed", "reference_ms")
        verdict = self.verdict.to_dict()
        variants = [asdict(v) | {"status": REASONS[v.reason][0]} for v in self.variants]
        return {"schema": SCHEMA} | {key: verdict[key] for key in keys} | {"variants": variants}

    def __repr__(self) -> str:
        verdict = self.verdict
        head = render.headline(verdict)
        rows: render.Table = [("setting", "ms", "speed-up", "95% interval")]
        notes = []
        for variant in self.variants:
            if side := variant.timed:
                interval = "{:.3f} to {:.3f}".format(*side.speedup_interval)
                rows.append((variant.name, f"{side.ms:.4g}", f"{side.speedup:.3f}x", interval))
            elif variant.message:
                notes.append(f"{variant.name}: {variant.reason}. {variant.message}")
            else:
                notes.append(f"{variant.name}: not timed.")
        table = [tables.text(rows, right=tables.FIGURES, indent="  ")] if self.best else []
        return tables.printable("\n".join([head, verdict.message, *table, *notes]))


def sweep(
    problem: str | os.PathLike[str],
    candidate: str | os.PathLike[str],
    values: Mapping[str, Sequence[Any]],
    *,
    mode: str = "quick",
    device: str = "auto",
    overrides: Mapping[str, Any] | None = None,
    seed: int | None = None,
) -> Sweep:
    """Check and time a candidate file with each combination of values for its constants.

    `values` maps module-level names to what to try, as in {"STAGES": [3, 4]}. On a GPU they run in
    this process, so judge the winner with `bench` afterwards. The other options are `bench`'s.
    """
    name = display_name(candidate)
    try:
        chosen = devices.choose(str(device))
        Problem(os.fspath(problem), overrides)
        if not isinstance(script := read_candidate(candidate), Script):
            raise ValueError("A sweep replaces the constants of a file, so give it a file.")
        scripts = [replace(script, setting=setting) for setting in _settings(script, values)]
    except (Refusal, SetupError, ValueError) as error:
        return Sweep(Verdict("bench", getattr(error, "reason", "usage"), str(error), "", name))
    # A worker's CUDA context takes longer than a variant's trials. On a CPU, workers are cheap.
    entrants, dropped = _load(scripts, chosen) if chosen.type == "cuda" else (scripts, {})
    if entrants:
        options: dict[str, Any] = {"mode": mode, "overrides": overrides, "seed": seed}
        options["as_declared"] = True  # only the first would be tried next door, which is unfair
        verdict, refused = race(
            os.fspath(problem), entrants, device=str(chosen), allow_library=True, **options
        )
        dropped |= refused
    if len(dropped) == len(scripts):
        verdict = Verdict("bench", dropped[scripts[0].name].reason, "No variant passes.")
    verdict = replace(verdict, candidate=name, device=devices.name(chosen))
    variants = [
        Variant(each.name, dict(each.setting or {}), culprit.reason, culprit.message)
        if (culprit := dropped.get(each.name))
        else Variant(each.name, dict(each.setting or {}), verdict.reason, "")
        for each in scripts
    ]
    for variant in variants:
        variant.timed = verdict.side(variant.name)
    return Sweep(verdict, sorted(variants, key=lambda v: v.timed.ms if v.timed else math.inf))


def _settings(script: Script, values: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    lists = [isinstance(v, Sequence) and not isinstance(v, str) and v for v in values.values()]
    if not (lists and all(lists)):
        raise ValueError("Give at least one constant, each with a list of the values to try.")
    try:
        symbols = symtable.symtable(decode_source(script.content), script.path.name, "exec")
    except (SyntaxError, UnicodeError) as error:
        raise Refusal("build_failed", describe(error)) from None
    known = [
        s.get_name() for s in symbols.get_symbols() if s.is_assigned() and not s.is_namespace()
    ]
    if unknown := [name for name in values if name not in known]:
        raise ValueError(
            f"{script.path.name} has no module-level {unknown[0]} to try. "
            f"It assigns: {', '.join(known) or 'nothing'}."
        )
    distinct = [list({repr(value): value for value in each}.values()) for each in values.values()]
    if (count := math.prod(map(len, distinct))) > MOST_VARIANTS:
        raise ValueError(
            f"That makes {count} variants, and a sweep takes at most {MOST_VARIANTS}. "
            "Vary fewer constants at a time."
        )
    return [dict(zip(values, chosen, strict=True)) for chosen in itertools.product(*distinct)]


def _load(scripts: list[Script], device: torch.device) -> tuple[list[Any], dict[str, Culprit]]:
    """Run the file once for each variant. In threads, since that is when CUDA C++ compiles."""
    refused = {}

    def load(script: Script) -> Any:
        try:
            with torch.cuda.device(device):
                return type(script.name, (script.model(),), {})
        except (Exception, SystemExit) as error:
            refusal = refusal_for(error, device)
            refused[script.name] = Culprit(script.name, refusal.reason, str(refusal))
            return None

    sys.path.insert(0, folder := str(scripts[0].path.parent))
    try:
        with ThreadPoolExecutor(os.cpu_count()) as threads:
            return [model for model in threads.map(load, scripts) if model], refused
    finally:
        sys.path.remove(folder)
