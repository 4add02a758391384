"""Count the bytes that an answer's Triton kernels load. Tests load this file by its path.

The count comes from the interpreter, so it is the same with a GPU as without one.
"""

import json
import os
import runpy
import subprocess
import sys
from pathlib import Path
from typing import Any
from unittest import mock

import torch

from harness_min import Problem
from harness_min.backends import interpreter, stand_in
from harness_min.course.wording import tr


def reads(answer: Any, problem: Path, **sizes: int) -> dict[str, Any]:
    """Return how often each tensor of the "inputs" is read, and "all" loads over their bytes.

    "lanes" is the number of elements that the loads name, even those that a mask turns off.
    """
    if answer.device.type == "cpu":
        return _count(vars(answer.module), str(problem), sizes)
    # The interpreter and the compiler cannot share a process.
    command = [sys.executable, __file__, str(answer.path), str(problem), json.dumps(sizes)]
    search = [str(Path(__file__).parents[1]), *filter(None, sys.path)]
    env = os.environ | {"CUDA_VISIBLE_DEVICES": "", "PYTHONPATH": os.pathsep.join(search)}
    done = subprocess.run(command, capture_output=True, text=True, env=env)
    assert done.returncode == 0, tr(
        f"It failed while its loads were counted:\n{done.stderr[-600:]}",
        f"统计 load 次数时运行失败：\n{done.stderr[-600:]}",
    )
    return dict(json.loads(done.stdout.splitlines()[-1]))


def _count(names: dict[str, Any], problem: str, sizes: dict[str, int]) -> dict[str, Any]:
    from harness_min.backends.interpreter.memory import Memory

    arguments = Problem(problem, sizes).module.get_inputs()
    inputs = [x for x in arguments if torch.is_tensor(x)]
    loaded, everything, lanes, resolve = [0] * len(inputs), 0, 0, Memory.resolve

    def counting(memory: Memory, pointers: Any, mask: Any, access: str) -> Any:
        nonlocal everything, lanes
        real, spans = resolve(memory, pointers, mask, access)
        if access == "load":
            lanes += real.data.size
            addresses = real.data[mask.data]
            size = max(1, pointers.dtype.scalar.element_ty.primitive_bitwidth // 8)
            everything += addresses.size * size
            for i, x in enumerate(inputs):
                inside = (addresses >= x.data_ptr()) & (addresses < x.data_ptr() + x.nbytes)
                loaded[i] += int(inside.sum()) * size
        return real, spans

    with mock.patch.object(Memory, "resolve", counting):
        (names.get("ModelNew") or names["Model"])()(*arguments)
    each = [count / x.nbytes for count, x in zip(loaded, inputs, strict=True)]
    return {"inputs": each, "all": everything / sum(x.nbytes for x in inputs), "lanes": lanes}


if __name__ == "__main__":
    interpreter.self_test()
    stand_in.install()
    counts = _count(runpy.run_path(sys.argv[1]), sys.argv[2], json.loads(sys.argv[3]))
    print(f"\n{json.dumps(counts)}")
