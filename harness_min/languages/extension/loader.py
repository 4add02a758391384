"""Take over `load_inline` and `load` of `torch.utils.cpp_extension`, in a worker."""

import functools
import importlib.abc
import importlib.util
import inspect
import logging
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import torch

from harness_min.backends import swallowed
from harness_min.languages.extension import on_cpu, on_gpu
from harness_min.languages.extension.project import Project

_MODULE = "torch.utils.cpp_extension"


def prepare(device: torch.device, candidate: bytes) -> None:
    """Arrange for this process's extension builds. The module is slow to import, so this waits."""

    def adapt(module: ModuleType) -> None:
        for name in ("load", "load_inline"):
            setattr(module, name, _guarded(module, getattr(module, name), device, candidate))

    if device.type != "cuda":  # it would warn that there is no GPU, as if the candidate had
        logging.getLogger(_MODULE).disabled = True
    if _MODULE in sys.modules:
        adapt(sys.modules[_MODULE])
    else:
        sys.meta_path.insert(0, _AfterImport(adapt))


def _guarded(
    module: ModuleType, load: Callable[..., Any], device: torch.device, candidate: bytes
) -> Callable[..., Any]:
    load = inspect.unwrap(load)  # in case this process was prepared for another candidate

    @functools.wraps(load)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        caller = sys._getframe(1)
        with swallowed.building():
            bound = inspect.signature(load).bind(*args, **kwargs)
            bound.apply_defaults()
            project = Project.of(bound.arguments, caller)
            if device.type != "cuda":
                return on_cpu.load(project)
            return on_gpu.build(module, load, bound.arguments, project, device, candidate)

    return wrapper


class _AfterImport(importlib.abc.MetaPathFinder):
    def __init__(self, adapt: Callable[[ModuleType], None]) -> None:
        self._adapt = adapt

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != _MODULE:
            return None
        sys.meta_path.remove(self)
        spec = importlib.util.find_spec(name)
        assert spec and spec.loader
        execute = spec.loader.exec_module

        def execute_and_adapt(module: ModuleType) -> None:
            execute(module)
            self._adapt(module)

        spec.loader.exec_module = execute_and_adapt  # type: ignore[method-assign]
        return spec
