"""Put on another device what code asks to have on "cuda", where no GPU is in use."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from types import ModuleType
from typing import Any
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode

from harness_min.backends.tensors import tensors_in

_Generator = torch.Generator


def kind_of(device: Any) -> str | None:
    """Name the type of device that an argument of torch's stands for, if it stands for one."""
    if type(device) is int:
        return "cuda"
    if isinstance(device, str | torch.device):
        return str(device).partition(":")[0]
    return None


def redirected(func: Any, args: Any, kwargs: Any, home: torch.device) -> tuple[Any, Any, Any]:
    """Rewrite a call of a torch function, so that it asks for `home` in place of the GPU."""
    if func is torch.Tensor.cuda:
        return torch.Tensor.to, (args[0], home), {}
    if kind_of(kwargs.get("device")) == "cuda":
        kwargs = kwargs | {"device": home}
    if func is torch.Tensor.to and len(args) > 1 and kind_of(args[1]) == "cuda":
        args = (args[0], home, *args[2:])
    return func, args, kwargs


class _EveryGenerator(type(_Generator)):  # type: ignore[misc]
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, _Generator)


class CpuGenerator(torch.Generator, metaclass=_EveryGenerator):
    """Replaces torch.Generator, which no mode can see: every generator is the CPU's."""

    def __new__(cls, device: object = "cpu") -> Any:
        return _Generator()


class _Redirect(TorchFunctionMode):
    def __init__(self, home: torch.device) -> None:
        super().__init__()
        self._home = home

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        func, args, kwargs = redirected(func, args, kwargs or {}, self._home)
        return func(*args, **kwargs)


@contextmanager
def without_gpu() -> Iterator[None]:
    """Let "cuda" mean the CPU, or the meta device where that is the default."""
    home = torch.device("meta" if torch.get_default_device().type == "meta" else "cpu")
    with (
        mock.patch.object(torch, "Generator", CpuGenerator),
        # Two functions, since Dynamo, if it is imported now, wants no two names for one.
        mock.patch.multiple(torch.cuda, synchronize=_no_op(), set_device=_no_op()),
        _Redirect(home),
    ):
        yield


def load_problem(source: bytes, run: Callable[[], ModuleType]) -> ModuleType:
    """Run a problem's file such that "cuda", wherever it says so, means the device in use."""
    # A mode slows every call, and keeps torch off its fast paths, so most problems go without.
    if b"cuda" not in source:
        return run()
    with nullcontext() if torch.cuda.is_available() else without_gpu():
        module = run()
    model = getattr(module, "Model", None)
    places: list[tuple[Any, str]] = [(module, "get_inputs"), (module, "get_init_inputs")]
    if isinstance(model, type) and model.__module__ == module.__name__:
        places += [(model, "__init__"), (model, "forward")]
    for owner, name in places:
        if callable(function := getattr(owner, name, None)):
            setattr(owner, name, _on_device_in_use(function))
    return module


def _on_device_in_use(function: Callable[..., Any]) -> Callable[..., Any]:
    """The judge makes its device the default one, or else passes tensors that are on it."""

    @functools.wraps(function)
    def placed(*args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_compiling():
            return function(*args, **kwargs)
        devices = [x.device for x in tensors_in(args)] or [torch.get_default_device()]
        with nullcontext() if devices[0].type == "cuda" else without_gpu():
            return function(*args, **kwargs)

    return placed


def _no_op() -> Callable[..., None]:
    return lambda *_, **__: None
