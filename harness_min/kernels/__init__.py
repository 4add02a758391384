"""The kernel library: for each operator, a problem (model.py) and a ladder of candidates.

`check("softmax", "softmax/triton_1_row.py")` finds both here. Every kernel is model-written.
"""

import importlib
import re
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent


def problems() -> list[str]:
    return sorted(file.parent.name for file in ROOT.glob("*/model.py"))


def ladder(problem: str) -> list[Path]:
    """List an operator's candidates: the CUDA rungs, then the Triton ones, each from the bottom."""
    if problem not in problems():
        raise ValueError(f"The library has no {problem!r}. It has: {', '.join(problems())}.")
    rungs = (file for file in (ROOT / problem).glob("*.py") if file.name != "model.py")
    return sorted(rungs, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(3), file.name))


def load(rung: str, *init_inputs: Any) -> Any:
    """Build a rung's ModelNew in this process, to call it as any other module.

    `rung` is a file, such as "softmax/cuda_2_online.py", or an operator, for the last of its
    ladder. `init_inputs` go to the constructor.
    """
    problem, _, name = rung.partition("/")
    files = {file.name: file for file in ladder(problem)}
    if name and name not in files:
        raise ValueError(f"{problem} has no rung {name!r}. It has: {', '.join(files)}.")
    stem = files[name or list(files)[-1]].stem
    return importlib.import_module(f"{__name__}.{problem}.{stem}").ModelNew(*init_inputs)
