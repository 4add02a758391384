"""Draw the problems, by a rule that was fixed before any model saw one."""

import random
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from harness_min import Problem
from harness_min.judge.outline import outline

# For each study, which of the shuffled problems of levels 1 and 2 it takes. No two share one, so
# skills that were changed after reading the first study can be measured on the second's.
STUDIES = {"first": {1: (0, 6), 2: (0, 10)}, "second": {1: (6, 9), 2: (10, 15)}}
# Level 1's operators that the library has a kernel for. It has none of level 2's chains.
_IN_THE_LIBRARY = re.compile(r"mat(mul|rix)|relu|gelu|softmax|norm|entropy|attention|sum_", re.I)
_MOST_ELEMENTS = 2**28  # 1 GiB of fp32, so that a dozen runs can be judged on one GPU at a time


def draw(checkout: Path, study: str) -> list[Path]:
    return [
        file
        for level, (start, end) in STUDIES[study].items()
        for file in islice(_eligible(checkout, level), start, end)
    ]


def _eligible(checkout: Path, level: int) -> Iterator[Path]:
    files = sorted((checkout / "KernelBench" / f"level{level}").glob("*.py"))
    if not files:
        raise ValueError(f"{checkout} has no KernelBench/level{level}. Is it KernelBench?")
    random.Random(0).shuffle(files)
    for file in files:
        if level == 1 and _IN_THE_LIBRARY.search(file.stem):
            continue
        found = outline(Problem(file), call=True)
        if found and found.elements <= _MOST_ELEMENTS:
            yield file
