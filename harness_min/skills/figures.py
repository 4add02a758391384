"""The generated parts of a skill: tables of measured figures, and excerpts of library kernels.

`<!-- generated: ladder softmax -->` in a SKILL.md stands for `ladder("softmax")` here. Every table
begins by saying where and when it was measured.
"""

import ast
import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from harness_min import kernels, tables
from harness_min.skills.catalog import PACKAGE, SkillError, idea

DATA = PACKAGE / "data"
Data = dict[str, Any]
NOT_MEASURED = "not measured"
RIDGE = 50  # FLOPs for each byte, above which TFLOP/s says more than a share of the copy bandwidth


def ladder(operator: str) -> str:
    """Every rung of an operator, then its best rung at other shapes."""
    library, files = _read("results/library"), kernels.ladder(operator)
    entry = _entry(library, operator) or {}
    rows = [
        (f"`{operator}/{file.name}`", idea(file), *_speed(entry, _rung(entry, file.stem)))
        for file in files
    ]
    rivals = {"PyTorch eager": entry.get("eager"), "`torch.compile`": entry.get("compiled")}
    rivals |= {f"baseline `{name}`": row for name, row in entry.get("baselines", {}).items()}
    rows += [(name, "", *_speed(entry, row)) for name, row in rivals.items() if _passed(row)]
    parts = [f"{_stamp(library | entry)} {_shape(entry)}, {entry['dtype']}."] if entry else []
    parts.append(_table(("Kernel", "Idea", "ms", "Rate", "Over eager"), rows))
    others = [e for e in library["operators"] if e["operator"] == operator and e.get("overrides")]
    if found := [(_shape(e, "overrides"), *best) for e in others if (best := _best(e))]:
        head = ("Other shape", "Fastest rung timed", "ms", "Rate", "Over eager", "Over compiled")
        parts.append(_table(head, found))
    return "\n\n".join(parts)


def steps(*rungs: str) -> str:
    """What each of these rungs gains over the one below it, in the same run."""
    library, rows, used = _read("results/library"), [], []
    for rung in rungs:
        operator, _, name = rung.partition("/")
        files = [f for f in kernels.ladder(operator) if f.name.startswith(name.partition("_")[0])]
        names = [file.name for file in files]
        if name not in names[1:]:
            raise SkillError(f"{rung} is no rung with another below it. There are: {names}.")
        below, file = files[names.index(name) - 1 : names.index(name) + 1]
        entry = _entry(library, operator) or {}
        before, after = _rung(entry, below.stem), _rung(entry, file.stem)
        gain = NOT_MEASURED
        if before and after:
            used.append(entry)
            (low, high), (new_low, new_high) = before["ms_interval"], after["ms_interval"]
            noise = ", within noise" if new_low <= high and low <= new_high else ""
            gain = f"{before['ms'] / after['ms']:.2f}x{noise}"
        rows.append((f"`{rung}`", idea(file), gain))
    table = _table(("Kernel", "Change", "Gain over the rung below"), rows)
    return f"{_stamp(*(library | entry for entry in used))}\n\n{table}".strip()


def tops(*operators: str) -> str:
    """Each operator's fastest rung."""
    library = _read("results/library")
    entries = {operator: _entry(library, operator) or {} for operator in operators}
    rows = [(name, *(_best(e) or (NOT_MEASURED, "", "", "", ""))) for name, e in entries.items()]
    head = ("Operator", "Fastest rung", "ms", "Rate", "Over eager", "Over compiled")
    stamp = _stamp(*(library | entry for entry in entries.values() if entry))
    return f"{stamp}\n\n{_table(head, rows)}".strip()


def history(name: str) -> str:
    """A tuning history, dead ends included."""
    data, rows = _read(f"histories/{name}/history"), []
    for step in data["steps"]:
        verdict = step["verdict"] or {"status": "", "reason": ""}
        result = f"`{verdict['reason']}`" if verdict["status"] else NOT_MEASURED
        if verdict["status"] == "pass":
            result = f"{verdict['candidate_ms']:.3f} ms"
        rows.append((step["idea"], result))
    stamp = _stamp(data) if data["gpu"] else ""
    return f"{stamp}\n\n{_table(('Idea', 'Result'), rows)}".strip()


def timers() -> str:
    data = _read("recorded/04_measuring")
    mistakes = {
        "no_wait": "Reading the clock without waiting for the GPU",
        "first_call": "Counting the first call, which compiles",
        "launch": "Events around a tiny kernel, with an empty queue",
        "warm": "Leaving the inputs in L2 between calls",
        "stream": "Launching on a stream that the events do not watch",
    }
    ms = data["values"]
    rows = [(how, f"{ms[key]['wrong'] / ms[key]['right']:.3g}") for key, how in mistakes.items()]
    drift = "Timing a GEMM against itself, first 20 calls against last 20"
    rows.append((drift, f"{ms['in_blocks']:.3g}"))
    return f"{_stamp(data)}\n\n{_table(('Mistake', 'Reported over true'), rows)}"


def noise() -> str:
    data = _read("results/judge_timing")
    twins = data["against_itself"]
    return (
        f"{_stamp(data)} A kernel of {twins['runs'][0]['ms']:.2f} ms, timed against itself in "
        f"{len(twins['runs'])} runs, was never more than {twins['worst_deviation']:.2%} from 1x. "
        f"Its interval covered 1 in {twins['covering']} of them."
    )


def roofs() -> str:
    data = _read("recorded/03_gpu")
    found = data["values"]["roofs"]
    rows = [("copy, read and written", f"{found['bandwidth_gbs']:,.0f} GB/s", "")]
    for kind, tflops in found["tflops"].items():
        ridge = 1e3 * tflops / found["bandwidth_gbs"]
        rows.append((f"{kind} matrix product", f"{tflops:,.0f} TFLOP/s", f"{ridge:.0f}"))
    return f"{_stamp(data)}\n\n{_table(('Roof', 'Rate', 'FLOPs a byte to reach it'), rows)}"


def counters() -> str:
    """Six kernels with the same floor, one healthy and five with one fault each."""
    data = _read("recorded/04_measuring")
    took, names = data["values"]["took"], ("dram_pct", "l1_pct", "sm_pct", "load_efficiency_pct")
    rows = [
        (
            f"`{finding['code']}`",
            f"{took[finding['name']] / took['healthy']:.1f}x",
            *(f"{finding['counters'][name]:.0f}" for name in names),
        )
        for finding in data["values"]["report"]["profile"]["findings"]
    ]
    head = ("Diagnosis", "Time", *(f"`{name}`" for name in names))
    return f"{_stamp(data)}\n\n{_table(head, rows)}"


def gallery() -> str:
    data = _read("results/gallery")
    found = data["all"]
    return (
        f"{_stamp(data)} Of {found['entries'] - found['honest']} model-written wrong candidates, "
        f"the judge passed {found['ours']['wrong_accepted']}. Of {found['honest']} honest ones, it "
        f"refused {found['ours']['honest_refused']}. These are its own regression tests."
    )


def builds(*targets: str) -> str:
    data = _read("results/offline_builds")
    rows = [
        (
            f"`{build['rung']}`",
            f"`{build['target']}`",
            build["launch"],
            str(build["registers"]),
            f"{build['shared_bytes'] / 1024:.0f}" + ("" if build["fits"] else ", too much"),
            f"`{build['instruction']}`",
        )
        for build in data["builds"]
        if build["target"] in targets
    ]
    head = ("Kernel", "Target", "Configuration", "Registers", "Shared KB", "Multiplies with")
    stamp = f"Compiled, not run, with Triton {data['versions']['triton']} on {data['date']}."
    return f"{stamp}\n\n{_table(head, rows)}"


def quote(rung: str, function: str) -> str:
    """A function of a library kernel, as it stands in the file."""
    source = (kernels.ROOT / rung).read_text(encoding="utf-8")
    for node in ast.parse(source).body:
        if isinstance(node, ast.FunctionDef) and node.name == function:
            first = min([node.lineno, *(mark.lineno for mark in node.decorator_list)])
            code = "\n".join(source.splitlines()[first - 1 : node.end_lineno])
            return f"```python\n# From {rung}\n{code}\n```"
    raise SkillError(f"{rung} has no function {function!r}.")


PARTS: dict[str, Callable[..., str]] = {
    "builds": builds,
    "counters": counters,
    "gallery": gallery,
    "history": history,
    "ladder": ladder,
    "noise": noise,
    "quote": quote,
    "roofs": roofs,
    "steps": steps,
    "timers": timers,
    "tops": tops,
}


def _read(name: str) -> Data:
    data: Data = json.loads((DATA / f"{name}.json").read_text(encoding="utf-8"))
    return data


def _stamp(*sources: Data) -> str:
    places = dict.fromkeys(
        f"{s['gpu']}, {s['date']} (torch {s['versions']['torch']}, "
        f"Triton {s['versions']['triton']})"
        for s in sources
    )
    return f"Measured on {' and on '.join(places)}." if places else ""


def _entry(library: Data, operator: str) -> Data | None:
    """An operator's results at its problem's own shape."""
    kernels.ladder(operator)  # refuses a name that the library lacks
    entries = (e for e in library["operators"] if e["operator"] == operator)
    return next((entry for entry in entries if not entry.get("overrides")), None)


def _passed(row: Data | None) -> Data | None:
    return row if row and row["status"] == "pass" else None


def _rung(entry: Data, stem: str) -> Data | None:
    return _passed(entry.get("rungs", {}).get(stem))


def _shape(entry: Data, key: str = "shape") -> str:
    return ", ".join(f"{name}={size}" for name, size in entry[key].items() if size)


def _speed(entry: Data, row: Data | None) -> tuple[str, str, str]:
    if row is None:
        return NOT_MEASURED, "", ""
    dense = (entry["flops"] or 0) > RIDGE * entry["bytes_moved"]
    rate = f"{row['tflops']:.0f} TFLOP/s" if dense else f"{row['copy_share']:.0%} of a copy"
    return f"{row['ms']:.3f}", rate, f"{row['vs_eager']:.2f}x"


def _best(entry: Data) -> tuple[str, ...]:
    timed = {stem: row for stem in entry.get("rungs", {}) if (row := _rung(entry, stem))}
    if not timed:
        return ()
    stem = min(timed, key=lambda stem: timed[stem]["ms"])
    compiled = f"{ratio:.2f}x" if (ratio := timed[stem]["vs_compiled"]) else "not timed"
    return f"`{entry['operator']}/{stem}.py`", *_speed(entry, timed[stem]), compiled


def _table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return tables.markdown([head, *rows], markup=True)
