"""Run a file's `case_*` functions in a process of their own, and report on each.

The pytest process must not import Triton, so the cases live in scripts. On a GPU the same cases
run through the real compiler, which is what shows that their expectations are a GPU's.
"""

import ast
import contextlib
import json
import os
import re
import subprocess
import sys
import traceback
from pathlib import Path

HERE = Path(__file__).parent
DEVICE = os.environ.get("SCENARIO_DEVICE", "cpu")


def names(script):
    tree = ast.parse((HERE / script).read_text())
    found = [node.name for node in tree.body if isinstance(node, ast.FunctionDef)]
    return [name for name in found if name.startswith("case_")]


def run(script, device="cpu", processes=1):
    """Return {case: None if it held, or else its traceback}."""
    search = [str(HERE.parents[2]), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = os.environ | {"SCENARIO_DEVICE": device, "PYTHONPATH": os.pathsep.join(search)}
    if device == "cpu":
        environment["CUDA_VISIBLE_DEVICES"] = ""
    children = [
        subprocess.Popen(
            [sys.executable, __file__, script, *names(script)[start::processes]],
            env=environment,
            stdout=subprocess.PIPE,
            text=True,
        )
        for start in range(processes)
    ]
    return {k: v for child in children for k, v in json.loads(child.communicate()[0]).items()}


@contextlib.contextmanager
def raises(kind, pattern):
    try:
        yield
    except kind as error:
        assert re.search(pattern, str(error), re.DOTALL), f"{pattern!r} is not in: {error}"
    else:
        raise AssertionError(f"no {kind.__name__} was raised for {pattern!r}")


def main(script, *chosen):
    if DEVICE == "cpu":
        from harness_min.backends import interpreter

        interpreter.self_test()
    module, results = __import__(Path(script).stem), {}
    for name in chosen or names(script):
        try:
            with contextlib.redirect_stdout(sys.stderr):
                results[name] = getattr(module, name)()
        except Exception:
            results[name] = traceback.format_exc()
    print(json.dumps(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
