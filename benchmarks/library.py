"""Time every rung of the kernel library against eager PyTorch, into library.json.

python -m benchmarks.library --published          all that the results page shows; needs a GPU alone
python -m benchmarks.library gemm softmax --torch-compile
python -m benchmarks.library gemm --set m=8192 --set n=8192 --set k=8192

An operator's rungs are timed in one interleaved run, with its files in baselines/. The file is
saved after each operator, and keeps what it already has for other operators and shapes. The exit
code is 1 if a rung failed.
"""

import argparse
import datetime
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from benchmarks import results
from benchmarks.shapes import OTHER_SHAPES
from harness_min import Problem, SetupError, Verdict, kernels
from harness_min.backends import devices
from harness_min.backends.roofs import copy_bandwidth
from harness_min.judge.request import display_name
from harness_min.judge.verdict import REASONS, Culprit, Refusal
from harness_min.tuning.race import race

Entry = dict[str, Any]

BASELINES = Path(__file__).with_name("baselines")
# torch.compile would only call the same library as eager does, or cannot trace the reference.
NOT_COMPILED = ("gemm", "sgemm", "flash_attention", "fused_moe")


def top_rungs(operator: str) -> list[Path]:
    """The last rung of each of an operator's ladders: the CUDA one and the Triton one."""
    return list({file.stem.partition("_")[0]: file for file in kernels.ladder(operator)}.values())


def outcome(refused: Verdict | Culprit) -> Entry:
    status = REASONS[refused.reason][0]
    return {"status": status, "reason": refused.reason, "message": refused.message}


def measure(
    operator: str,
    device: str,
    sizes: dict[str, int],
    torch_compile: bool,
    copy_gbs: float,
    only_top: bool = False,
) -> Entry:
    problem = Problem(operator, sizes)
    with torch.device("meta"):
        inputs = [x for x in problem.module.get_inputs() if torch.is_tensor(x)]
    rungs = top_rungs(operator) if only_top else kernels.ladder(operator)
    baselines = sorted((BASELINES / operator).glob("*.py"))
    # An entry is of one shape. Over `timed_shapes`, its rates would divide by a mean of others.
    overrides: Entry = dict[str, Any](sizes) | (
        {"timed_shapes": []} if problem.timed_shapes else {}
    )
    options: Entry = {"device": device, "overrides": overrides, "allow_library": bool(baselines)}
    verdict, dropped = race(operator, [*rungs, *baselines], torch_compile, **options)
    sides = verdict.sides
    compiled = next((side for side in sides if side.role == "compiled"), None)
    found = {display_name(file): outcome(verdict) for file in [*rungs, *baselines]}
    found |= {name: outcome(culprit) for name, culprit in dropped.items()}
    for side in sides:
        gbs = (problem.bytes_moved or 0) / side.ms / 1e6
        found[side.name] = {
            "status": "pass",
            "ms": side.ms,
            "ms_interval": side.ms_interval,
            "calls": side.calls,
            "gbs": gbs,
            "tflops": (problem.flops or 0) / side.ms / 1e9,
            "copy_share": gbs / copy_gbs,
            "vs_eager": side.speedup,
            "vs_eager_interval": side.speedup_interval,
            "vs_compiled": compiled.ms / side.ms if compiled else None,
        }
    return {
        "operator": operator,
        "shape": json.loads(json.dumps(problem.sizes())),  # as it will be read back, to compare
        "overrides": sizes,
        "dtype": str(inputs[0].dtype).removeprefix("torch."),
        "bytes_moved": problem.bytes_moved,
        "flops": problem.flops,
        # An entry may outlive the run that last stamped the file.
        "date": datetime.date.today().isoformat(),
        "versions": devices.versions(),
        "copy_gbs": copy_gbs,
        "eager": next((found[side.name] for side in sides if side.role == "reference"), None),
        "compiled": found.get("torch.compile"),
        "rungs": {file.stem: found[display_name(file)] for file in rungs},
        "baselines": {file.stem: found[display_name(file)] for file in baselines},
    }


def merged(entries: list[Entry], new: Entry) -> list[Entry]:
    kept = [e for e in entries if (e["operator"], e["shape"]) != (new["operator"], new["shape"])]
    return sorted([*kept, new], key=lambda entry: entry["operator"])


def show(entry: Entry) -> None:
    print(entry["operator"], entry["shape"], entry["dtype"])
    rows = entry["rungs"] | entry["baselines"]
    rows |= {"eager": entry["eager"], "torch.compile": entry["compiled"]}
    for name, row in rows.items():
        if row and row["status"] == "pass":
            print(
                f"  {name:26}{row['ms']:9.4f} ms{row['gbs']:7.0f} GB/s{row['copy_share']:5.0%} of "
                f"a copy{row['tflops']:7.1f} TFLOP/s{row['vs_eager']:7.2f}x eager"
            )
        elif row:
            print(f"  {name:26}{row['status']} ({row['reason']}): {row['message']}")
    sys.stdout.flush()


def size(text: str) -> tuple[str, int]:
    name, _, value = text.partition("=")
    return name, int(value)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("operators", nargs="*", help="default: all of them")
    parser.add_argument("--torch-compile", action="store_true", help="time torch.compile too")
    parser.add_argument("--set", type=size, action="append", default=[], metavar="NAME=INTEGER")
    parser.add_argument(
        "--published", action="store_true", help="add torch.compile and the other shapes"
    )
    parser.add_argument("--replace", action="store_true", help="discard the earlier file's entries")
    args = parser.parse_args(argv)
    operators, sizes = args.operators or kernels.problems(), dict(args.set)
    if args.published and sizes:
        parser.error("--published chooses its own sizes, so it does not go with --set.")
    try:
        for operator in operators:
            kernels.ladder(operator)
            Problem(operator, sizes)
        device = devices.choose("cuda")
        entries = (
            [] if args.replace else results.earlier("library", "operators", devices.name(device))
        )
    except (ValueError, Refusal, SetupError) as error:
        parser.error(str(error))
    with devices.exclusive(device), torch.cuda.device(device):
        copy_gbs = copy_bandwidth(device)
    runs = [(operator, sizes, False) for operator in operators]
    if args.published:
        runs += [(op, shape, True) for op in operators for shape in OTHER_SHAPES.get(op, [])]
    failed = False
    for operator, shape, only_top in runs:
        compiled = args.torch_compile or (args.published and operator not in NOT_COMPILED)
        entry = measure(operator, str(device), shape, compiled, copy_gbs, only_top)
        show(entry)
        entries = merged(entries, entry)
        results.save("library", device, {"operators": entries})
        failed |= any(rung["status"] in ("fail", "error") for rung in entry["rungs"].values())
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
