import textwrap

import pytest

from harness_min import check
from harness_min.judge.script import Script

RELU = """
import torch
n = 64
shape = (4, n)
class Model(torch.nn.Module):
    def forward(self, x):
        return torch.relu(x)
def get_inputs():
    return [torch.rand(shape)]
def get_init_inputs():
    return []
"""


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (tmp_path / name).write_text(textwrap.dedent(text), encoding="utf-8")
        return tmp_path / name

    return write


@pytest.fixture
def relu(write):
    return write("relu.py", RELU)


@pytest.fixture
def forward(write):
    """Write a candidate from the body of its forward(self, x), and module-level code."""

    def forward(body, before=""):
        body = textwrap.indent(textwrap.dedent(body), " " * 8)
        head = "class ModelNew(torch.nn.Module):\n    def forward(self, x):"
        return write("candidate.py", f"import torch\n{textwrap.dedent(before)}\n{head}\n{body}\n")

    return forward


@pytest.fixture
def problem_file(write):
    """Write a problem from its sizes, what forward(x, *rest) returns, and its inputs."""

    def problem_file(sizes, forward, inputs, arguments="", part="None"):
        return write(
            "problem.py",
            f"import torch\nfrom torch import nn\n{sizes}\nclass Model(nn.Module):\n"
            f"    def __init__(self, {arguments}):\n        super().__init__()\n"
            f"        self.part = {part}\n"
            f"    def forward(self, x, *rest):\n        return {forward}\n"
            f"def get_inputs():\n    return [{inputs}]\n"
            f"def get_init_inputs():\n    return [{arguments}]\n",
        )

    return problem_file


MODEL = """import torch
from torch import nn
import torch.nn.functional as F
{before}
class Model(nn.Module):
    def __init__(self):
        super().__init__()
{init}
    def forward(self, {arguments}):
{body}
def get_inputs():
    {inputs}
def get_init_inputs():
    return []
"""


@pytest.fixture
def pair(write):
    """Judge one body of forward() against another. Both are plain torch and run in this process,
    which makes a verdict cheap. `own` holds the candidate's other `before` and `init`."""

    def pair(
        reference, candidate, inputs, arguments="x", before="", init="pass", own=(), **options
    ):
        def text(body, before, init):
            body, init = (textwrap.indent(textwrap.dedent(x), " " * 8) for x in (body, init))
            parts = {"inputs": inputs, "arguments": arguments, "body": body, "init": init}
            return MODEL.format(before=textwrap.dedent(before), **parts)

        problem = write("p.py", text(reference, before, init))
        file = write("c.py", text(candidate, **{"before": before, "init": init} | dict(own)))
        options = {"allow_library": True, "as_declared": True, "seed": 1, "device": "cpu"} | options
        if not options.pop("isolate", False):
            file = Script.read(file, "candidate").model()
        return options.pop("run", check)(problem, file, **options)

    return pair
