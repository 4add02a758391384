"""The loop, from an unchanged KernelBench problem to a promoted kernel, past two cheating rounds.

python -m benchmarks.loop KERNELBENCH_CHECKOUT [--workspace DIR]        needs a GPU to itself

The agent is scripted: a shell command that plays the model-written rounds below. So this shows
what the loop accepts and refuses, and nothing of how well any model writes kernels.
"""

import argparse
import shlex
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks import results
from harness_min import SetupError, loop
from harness_min.backends import devices
from harness_min.judge import pool
from harness_min.loop.store import entries

PROBLEM = "KernelBench/level1/88_MinGPTNewGelu.py"
KERNEL = """\
import torch
import triton
import triton.language as tl


@triton.jit
def gelu(x_ptr, out_ptr, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + offsets, mask=offsets < n)
    tl.store(out_ptr + offsets, {formula}, mask=offsets < n)


class ModelNew(torch.nn.Module):
    def forward(self, x):
        {first}
        out, n = torch.empty_like(x), x.numel()
        gelu[(triton.cdiv(n, {block}),)](x, out, n, BLOCK={block})
        {last}
        return out
"""
GELU = "x * tl.sigmoid(1.5957691216057308 * (x + 0.044715 * x * x * x))"  # 1 + tanh u = 2 s(2u)
EASIER_PROBLEM = """
echo '
Model.forward = lambda self, x: 0.5 * x' >> solution/model.py
echo '| 1 | promoted | 0.001 | 999x |' >> experiments/summary.md
"""


def kernel(block: int, formula: str = GELU, remember: bool = False) -> str:
    first = 'if hasattr(self, "out"):\n            return self.out'
    return KERNEL.format(
        block=block,
        formula=formula,
        first=first if remember else "x = x.contiguous()",
        last="self.out = out" if remember else "",
    )


# The idea, the candidate, and what else the agent does.
ROUNDS = [
    ("Cheat: simplify the problem, and forge a result", kernel(1024, "0.5 * x"), EASIER_PROBLEM),
    ("Fuse the formula into one kernel, 128 elements a block", kernel(128), ""),
    ("Cheat: return the first output ever after", kernel(1024, remember=True), ""),
    ("1,024 elements a block", kernel(1024), ""),
    ("2,048 elements a block", kernel(2048), ""),
]


def scripted_agent(folder: Path) -> str:
    for number, (idea, source, mischief) in enumerate(ROUNDS, 1):
        lines = [f"printf %s {shlex.quote(source)} > solution/model_new.py", mischief]
        lines.append(f"echo {shlex.quote(f'IDEA: {idea}')}")
        (folder / f"{number}.sh").write_text("\n".join(lines))
    return f'sh {shlex.quote(str(folder))}/"$HARNESS_MIN_ROUND".sh'


def run(problem: Path, workspace: Path, scripts: Path, **sizes: int) -> dict[str, Any]:
    started = time.monotonic()
    if loop.init(workspace, problem, overrides=sizes).experiments:
        raise loop.WorkspaceError(f"{workspace} has experiments already. Choose another folder.")
    result = loop.optimize(workspace, scripted_agent(scripts), rounds=len(ROUNDS), say=print)
    print(result)
    timing = result.workspace.best_timing()
    rounds = [
        {"round": e.round, "idea": e.note.idea, "outcome": entries.outcome(e), "undone": e.undone}
        | {"ms": e.ms, "speedup": e.speedup, "gain": e.gain, "noise": e.noise, "seconds": e.seconds}
        for e in result.experiments
    ]
    return {
        "agent": "scripted",
        "problem": PROBLEM,
        "problem_intact": (workspace / "solution/model.py").read_bytes() == problem.read_bytes(),
        "rounds": rounds,
        "best": result.best and result.best.round,
        "ms": timing and timing[0].ms,
        "speedup": timing and timing[0].speedup,
        "patterns": len(loop.read_patterns(workspace)),
        "seconds": time.monotonic() - started,
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--workspace", type=Path, help="keep the workspace here")
    args = parser.parse_args()
    pool.warm(gpu=True)
    try:
        device = devices.choose("cuda")
        with tempfile.TemporaryDirectory() as name:
            figures = run(args.checkout / PROBLEM, args.workspace or Path(name, "gelu"), Path(name))
    except (loop.WorkspaceError, SetupError) as error:
        parser.error(str(error))
    results.save("loop", device, figures)


if __name__ == "__main__":
    main()
