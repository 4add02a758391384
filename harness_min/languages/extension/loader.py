"""Make `torch.utils.cpp_extension` (load_inline) safe to use in a worker."""

import functools
import importlib.abc
import importlib.util
import os
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import filelock
import torch

from harness_min.backends import cache
from harness_min.backends.errors import SetupError, Unsupported

_MODULE = "torch.utils.cpp_extension"


def prepare(device: torch.device, candidate: bytes) -> None:
    """Arrange for this process's extension builds. The module is slow to import, so this waits."""

    def adapt(module: ModuleType) -> None:
        for name in ("load", "load_inline"):
            setattr(module, name, _guarded(module, getattr(module, name), device, candidate))

    if _MODULE in sys.modules:
        adapt(sys.modules[_MODULE])
    else:
        sys.meta_path.insert(0, _AfterImport(adapt))


def _guarded(
    module: ModuleType, load: Callable[..., Any], device: torch.device, candidate: bytes
) -> Callable[..., Any]:
    @functools.wraps(load)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if device.type != "cuda":
            raise Unsupported(
                f"{load.__name__} builds an extension for a GPU, so it needs one, and a CUDA "
                "toolkit. The same kernel runs on a CPU through harness_min.cuda.compile."
            )
        # ninja is installed beside Python, which is not on PATH unless its environment is active.
        os.environ["PATH"] = os.pathsep.join([os.environ["PATH"], os.path.dirname(sys.executable)])
        if not (module.CUDA_HOME or module.ROCM_HOME) or not module.is_ninja_available():
            raise SetupError(f"{load.__name__} needs ninja and a CUDA toolkit (set CUDA_HOME).")
        # torch waits for ever on a lock file that a killed build left. So each candidate builds
        # in a folder of its own, under a lock that the system releases, and old ones are removed.
        target = torch.cuda.get_device_capability(device)
        folder = cache.directory("extensions") / cache.key(candidate, torch.__version__, target)
        os.environ["TORCH_EXTENSIONS_DIR"] = str(folder)
        if not torch.version.hip:
            os.environ.setdefault("TORCH_CUDA_ARCH_LIST", "{}.{}".format(*target))
        with filelock.FileLock(folder.with_suffix(".lock")):
            for stale in folder.glob("**/lock"):
                stale.unlink()
            return load(*args, **kwargs)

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
