"""A whole model in a problem file, as the `capture` and `apply` commands take it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from harness_min.backends import devices
from harness_min.backends.internals import pytree
from harness_min.judge.problem import Problem, construct, seeded


def load(
    file: str | Path, device: str, overrides: Mapping[str, Any], backward: bool
) -> tuple[torch.nn.Module, dict[str, Any]]:
    """Build the file's model at its full size, and return it with the arguments for `capture`.

    The file may define `run(model, *inputs)` to call the model several times, `backward = True`
    for a training step, and `functions`, the names of more functions to capture.
    """
    problem, chosen = Problem(file, overrides), devices.choose(device)
    with problem.blame("fails while its model is set up"):
        module = construct(problem.module.Model, problem.init_inputs(0), 0, chosen)
    with problem.blame("fails in get_inputs()"), seeded(0, chosen):
        drawn = tuple(problem.module.get_inputs())
        inputs = pytree.tree_map_only(torch.Tensor, lambda x: x.to(chosen), drawn)
    backward = backward or bool(getattr(problem.module, "backward", False))
    options = {"backward": backward, "functions": getattr(problem.module, "functions", ())}
    if run := getattr(problem.module, "run", None):
        return module.train(backward), options | {"run": lambda model: run(model, *inputs)}
    return module.train(backward), options | {"args": inputs}
