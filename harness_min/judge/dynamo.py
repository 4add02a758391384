"""Judge a model that uses torch.compile, without the seconds that importing Dynamo takes."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from harness_min.backends import internals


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

        if internals.dynamo_is_imported():
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        else:  # the call itself may be the first to use it
            torch.compile = compile
            stack.callback(setattr, torch, "compile", real)
        yield
