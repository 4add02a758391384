"""Compile a model, and watch what it launches. All that rests on Inductor's internals is here.

Inductor's cache holds every configuration that it tried, and under max-autotune does not say which
one won. So nothing is looked up there: the kernel is taken from the launch itself.
"""

import contextlib
import inspect
import os
import types
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest import mock

import torch

from harness_min.backends import devices
from harness_min.extract import bindings
from harness_min.extract.capture import Capture, CapturedLaunch
from harness_min.judge.verdict import Refusal

# Options that Triton's versions default differently, or that Inductor sets against the default.
_ALWAYS = ("num_warps", "num_stages", "enable_fp_fusion")
_UNLESS = {"enable_reflect_ftz": True, "launch_cooperative_grid": False, "launch_pdl": False}


@dataclass
class Launched:
    """A kernel as it was launched. `binary` is Triton's, with the PTX and the loaded cubin."""

    config: dict[str, Any]
    binary: Any
    tried: list[tuple[dict[str, Any], Any, float]] = field(default_factory=list)  # with ms


def assembler() -> dict[str, str]:
    """Inductor prefers torch's ptxas to Triton's. These settings make any process do the same."""
    own = Path(torch.__file__).parent / "bin" / "ptxas"
    chosen = os.environ.get("TRITON_PTXAS_PATH") or (own.is_file() and str(own))
    return {"TRITON_PTXAS_PATH": chosen} if chosen else {}


def own_cache(folder: Path) -> Any:
    """A context in which nothing that was compiled or tuned before is found."""
    places = {"TORCHINDUCTOR_CACHE_DIR": folder / "inductor", "TRITON_CACHE_DIR": folder / "triton"}
    os.environ.update(assembler())  # for good: Triton remembers which PTX version it accepts
    return mock.patch.dict(os.environ, {name: str(place) for name, place in places.items()})


class Compiled:
    def __init__(self, model: Any, max_autotune: bool, device: torch.device) -> None:
        from torch._inductor import config

        config.compile_threads = 1  # problems compile side by side instead
        config.use_static_cuda_launcher = False  # that launcher drops the kernel's PTX
        config.fx_graph_cache = config.fx_graph_remote_cache = False
        config.autotune_local_cache = config.autotune_remote_cache = False
        torch._functorch.config.enable_autograd_cache = False
        mode = "max-autotune-no-cudagraphs" if max_autotune else None
        self._model, self._device = model, device
        self.call = torch.compile(model, fullgraph=True, dynamic=False, mode=mode)
        self._tried: dict[str, list[tuple[dict[str, Any], Any, float]]] = defaultdict(list)

    def warm_up(self, inputs: list[Any]) -> None:
        """Compile and autotune. Each timing waits until nothing else is timed on this GPU."""
        from torch._dynamo import exc
        from torch._inductor.runtime.benchmarking import benchmarker
        from torch._inductor.runtime.triton_heuristics import CachingAutotuner

        def alone(real: Any, *args: Any, **kwargs: Any) -> Any:
            with devices.exclusive(self._device):
                return real(*args, **kwargs)

        def bench(real: Any, tuner: Any, launcher: Any, *args: Any, **kwargs: Any) -> Any:
            ms = real(tuner, launcher, *args, **kwargs)
            self._tried[_name(tuner)].append((_config(launcher), _binary(launcher), ms))
            return ms

        with (
            _around(benchmarker, "benchmark_gpu", alone),
            _around(CachingAutotuner, "bench", bench),
        ):
            try:
                self.call(*inputs)
            except (exc.Unsupported, exc.UserError) as error:
                why = "\n".join(str(error).strip().splitlines()[:3])
                raise GraphBreak(f"torch.compile cannot make one graph of it: {why}") from None

    def observe(self, inputs: list[Any]) -> tuple[Capture, dict[str, Launched]]:
        """Call the model once more, now that every kernel has settled on one configuration."""
        from torch._inductor.output_code import CompiledFxGraph
        from torch._inductor.runtime import triton_helpers
        from torch._inductor.runtime.triton_heuristics import CachingAutotuner

        graphs: list[tuple[str, list[Any], list[Any]]] = []
        launches: list[CapturedLaunch] = []
        kernels: dict[str, Launched] = {}

        def graph(real: Any, compiled: Any, arguments: list[Any]) -> Any:
            given = list(arguments)  # the call empties its list
            outputs = real(compiled, arguments)
            graphs.append((compiled.source_code, given, list(outputs)))
            return outputs

        def run(_: Any, tuner: Any, *args: Any, stream: Any, **kwargs: Any) -> None:
            (launcher,), name = tuner.launchers, _name(tuner)
            launches.append(_launch(name, launcher, args, kwargs | {"stream": stream}))
            kernels[name] = Launched(_config(launcher), _binary(launcher), self._tried[name])

        with _around(CompiledFxGraph, "__call__", graph), _around(CachingAutotuner, "run", run):
            result = self.call(*inputs)
        names = bindings.input_names(self._model, len(inputs))
        wrapper, arguments, outputs = graphs[0] if graphs else ("", [], [])
        known = bindings.tensors(self._model, dict(zip(names, inputs, strict=True)))
        return Capture(
            wrapper,
            inspect.getsource(triton_helpers),
            launches,
            names,
            [bindings.find(argument, known) for argument in arguments],
            bindings.spell(result, {f"outputs[{i}]": x for i, x in enumerate(outputs)} | known),
        ), kernels


class GraphBreak(Exception):
    pass


def _launch(
    name: str, launcher: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> CapturedLaunch:
    """Launch as Inductor does, and note what reaches the driver: the grid and the function."""
    binary, seen = _binary(launcher), []

    def runner(*values: Any) -> None:
        seen.append(values)
        launcher.__globals__["runner"](*values)

    scope = launcher.__globals__ | {"runner": runner}
    types.FunctionType(launcher.__code__, scope)(*args, **kwargs)
    ((x, y, z, _, function, *_),) = seen
    if function != binary.function:
        raise Refusal("environment", f"{name} launched a function other than its own cubin's.")
    own, passed = binary.src.fn.arg_names, launcher.__code__.co_varnames[: len(args)]
    constants = {own[path[0]]: value for path, value in binary.src.constants.items()}
    keywords = {key: value for key, value in constants.items() if key not in passed}
    options = binary.metadata._asdict()
    keywords |= {key: options[key] for key in _ALWAYS}
    keywords |= {key: options[key] for key, usual in _UNLESS.items() if options[key] != usual}
    if "device_assert" in binary.src.fn.src:  # or the kernel's index checks are compiled away
        keywords |= {"debug": options["debug"], "sanitize_overflow": False}
    used = [key for key in passed if key in own]
    parameters = [key if key in own else None for key in passed]
    return CapturedLaunch(
        name, [x, y, z], parameters, keywords, by_name=used != list(own[: len(used)])
    )


def _name(tuner: Any) -> str:
    return str(tuner.inductor_meta["kernel_name"])


def _binary(launcher: Any) -> Any:
    return launcher.__globals__["bin"]


def _config(launcher: Any) -> dict[str, Any]:
    config = launcher.config
    return {**config.kwargs, "num_warps": config.num_warps, "num_stages": config.num_stages}


@contextlib.contextmanager
def _around(owner: Any, name: str, wrapper: Callable[..., Any]) -> Iterator[None]:
    real = getattr(owner, name)
    with mock.patch.object(owner, name, lambda *args, **kwargs: wrapper(real, *args, **kwargs)):
        yield
