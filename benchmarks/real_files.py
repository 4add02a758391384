"""Files that nobody here wrote: model-written `load_inline` solutions, and whole `.cu` files.

python -m benchmarks.real_files solutions FOLDER ROWS [--device cuda --first 30] [--part 0/4]
python -m benchmarks.real_files whole FOLDER ROWS [-I HEADERS ...]
python -m benchmarks.real_files times PAIR ROWS [--device cuda]
python -m benchmarks.real_files publish ROWS [MORE_ROWS ...]

A pair is a folder with model.py and model_new.py, and `solutions` takes a folder of pairs. Files
are drawn with a fixed seed. Each result is added to the file ROWS at once, so a run can be resumed,
or shared between machines. `publish` puts the rows where the guide reads them.
"""

import argparse
import datetime
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks import results
from harness_min import check, cuda
from harness_min.backends import devices, nvrtc
from harness_min.backends.cpu import toolchain
from harness_min.backends.errors import KernelError

Row = dict[str, Any]

SEED = 0
SOLUTIONS, WHOLE_FILES = 100, 20


def drawn(files: list[Path], word: str, count: int) -> list[Path]:
    holding = sorted(f for f in files if word in f.read_text(encoding="utf-8", errors="replace"))
    if not holding:
        sys.exit(f"No file there holds `{word}`.")
    return random.Random(SEED).sample(holding, min(count, len(holding)))


def solutions(options: argparse.Namespace, done: set[str]) -> Iterator[Row]:
    part, parts = map(int, options.part.split("/"))
    chosen = drawn(list(options.folder.glob("*/model_new.py")), "load_inline", SOLUTIONS)
    for candidate in chosen[: options.first][part::parts]:
        if (name := candidate.parent.name) not in done:
            problem = candidate.with_name("model.py")
            # They were written for one shape, so other sizes and layouts are not tried.
            verdict = check(problem, candidate, device=options.device, seed=SEED, as_declared=True)
            yield {
                "name": name,
                "status": verdict.status,
                "reason": verdict.reason,
                "message": verdict.message[:400],
                "seconds": round(verdict.seconds, 1),
            }


def whole(options: argparse.Namespace, done: set[str]) -> Iterator[Row]:
    """A file builds if NVRTC takes it, and the CPU runner too."""
    for file in drawn(list(options.folder.rglob("*.cu")), "__global__", WHOLE_FILES):
        if (name := str(file.relative_to(options.folder))) not in done:
            try:
                library = cuda.compile(file, [f"-I{folder}" for folder in options.headers])
                kernels = nvrtc.build(library._source, nvrtc.DEFAULT_ARCH).symbols
                toolchain.build(library._source)
            except KernelError as error:
                yield {"name": name, "status": "fail", "message": str(error)[:400]}
            else:
                yield {"name": name, "status": "pass", "plain_kernels": len(kernels)}


def times(options: argparse.Namespace, done: set[str]) -> Iterator[Row]:
    """The whole command, from an empty cache, and then after an edit to a kernel."""
    text = (options.folder / "model_new.py").read_text(encoding="utf-8")
    edited = text.replace("threadIdx.x", "(threadIdx.x + 0)", 1)
    with tempfile.TemporaryDirectory() as scratch:
        candidate = Path(scratch, "model_new.py")
        command = [sys.executable, "-m", "harness_min", "check", options.folder / "model.py"]
        command += [candidate, "--device", options.device]
        for name, source in (("first", text), ("edited", edited)):
            candidate.write_text(source, encoding="utf-8")
            started, load = time.perf_counter(), os.getloadavg()[0]
            subprocess.run(command, env=os.environ | {"HARNESS_MIN_CACHE": scratch}, check=True)
            seconds = time.perf_counter() - started
            yield {"name": name, "seconds": round(seconds, 1), "load": round(load, 1)}


def read(file: Path) -> list[Row]:
    lines = file.read_text(encoding="utf-8").splitlines() if file.exists() else []
    return [json.loads(line) for line in lines]


def publish(files: list[Path]) -> None:
    groups: dict[str, dict[str, Row]] = {}
    for row in (row for file in files for row in read(file)):
        groups.setdefault(row.pop("group"), {})[row["name"]] = row
    figures: dict[str, Any] = {}
    for group, rows in sorted(groups.items()):
        stamps = [row.pop("stamp") for row in rows.values()]
        counts = Counter(row["status"] for row in rows.values() if "status" in row)
        figures[group] = stamps[-1] | {"counts": counts, "rows": list(rows.values())}
    on_cpu, on_gpu = (groups.get(f"solutions_{device}", {}) for device in ("cpu", "cuda"))
    both = [name for name in on_gpu if name in on_cpu]
    figures["differences"] = [n for n in both if on_cpu[n]["reason"] != on_gpu[n]["reason"]]
    (results.FOLDER / "real_files.json").write_text(json.dumps(figures, indent=1) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("what", choices=["solutions", "whole", "times", "publish"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("rows", type=Path, nargs="*")
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--first", type=int, default=SOLUTIONS)
    parser.add_argument("--part", default="0/1")
    parser.add_argument("-I", dest="headers", action="append", default=[])
    options = parser.parse_args()
    if options.what == "publish":
        return publish([options.folder, *options.rows])
    if len(options.rows) != 1:
        parser.error("Name one file for the rows.")
    group = f"{options.what}_{options.device}"
    stamp = {
        "device": devices.name(devices.choose(options.device)),
        "cores": os.cpu_count(),
        "date": datetime.date.today().isoformat(),
        "versions": devices.versions(),
    }
    done = {row["name"] for row in read(options.rows[0]) if row["group"] == group}
    for row in {"solutions": solutions, "whole": whole, "times": times}[options.what](
        options, done
    ):
        print(row, flush=True)
        with options.rows[0].open("a", encoding="utf-8") as file:
            print(json.dumps({"group": group, "stamp": stamp} | row), file=file)


if __name__ == "__main__":
    main()
