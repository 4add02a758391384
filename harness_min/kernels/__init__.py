"""The kernel library: for each operator, a problem (model.py) and a ladder of candidates.

`check("softmax", "softmax/triton_1_row.py")` finds both here. Above its ladder, an operator may
have an entry point for real work, auto.py, which picks a kernel and its tiles by shape. What
several operators use is in shared/. Every kernel is model-written.
"""

import importlib
import re
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent
ENTRY_POINT = "auto.py"
_RUNG = re.compile(r"[a-z]+_\d+_")  # the language, the place on its ladder, then the idea


def problems() -> list[str]:
    return sorted(file.parent.name for file in ROOT.glob("*/model.py"))


def ladder(problem: str) -> list[Path]:
    """List an operator's rungs: the CUDA ones, then the Triton ones, each from the bottom."""
    if problem not in problems():
        raise ValueError(f"The library has no {problem!r}. It has: {', '.join(problems())}.")
    rungs = (file for file in (ROOT / problem).glob("*.py") if _RUNG.match(file.name))
    return sorted(rungs, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(3), file.name))


def candidates(problem: str) -> list[Path]:
    """List an operator's ladder, and then its entry point if it has one."""
    return [*ladder(problem), *(ROOT / problem).glob(ENTRY_POINT)]


def load(rung: str, *init_inputs: Any) -> Any:
    """Build a rung's ModelNew in this process, to call it as any other module.

    `rung` is a file, such as "softmax/cuda_2_online.py" or "softmax/auto.py", or an operator, for
    the last rung of its ladder. `init_inputs` go to the constructor.
    """
    problem, _, name = rung.partition("/")
    files = {file.name: file for file in candidates(problem)}
    if name and name not in files:
        raise ValueError(f"{problem} has no rung {name!r}. It has: {', '.join(files)}.")
    stem = (files[name] if name else ladder(problem)[-1]).stem
    return importlib.import_module(f"{__name__}.{problem}.{stem}").ModelNew(*init_inputs)
