"""Judge a model that uses torch.compile, without the seconds that importing Dynamo takes."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch


@contextmanager
def uncompiled() -> Iterator[None]:
    """Run whatever torch.compile wraps as plain Python, while a dispatch mode follows it.

    Otherwise Dynamo compiles the mode itself, and gives up on the model's code for good.
    """
    with ExitStack() as stack:
        real = torch.compile

        def compile(*args: Any, **kwargs: Any) -> Any:
            if torch.compile is compile:
                torch.compile = real
                stack.enter_context(torch.compiler.set_stance("force_eager"))
            return real(*args, **kwargs)

        if "torch._dynamo" in sys.modules:
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        else:  # the call itself may be the first to use it
            torch.compile = compile
            stack.callback(setattr, torch, "compile", real)
        yield


def graphs() -> int:
    """Count the graphs that torch.compile has built in this process."""
    utils = sys.modules.get("torch._dynamo.utils")
    return int(utils.counters["stats"]["unique_graphs"]) if utils else 0
