"""Compile each launched Triton kernel, for a recorder's targets."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any
from unittest import mock

from harness_min.backends import interpreter
from harness_min.backends.errors import causes
from harness_min.languages.builds import KernelBuild, Recorder, readable
from harness_min.languages.triton.hooks import intercept

_TENSOR_MEMORY_COLUMNS = 512  # what one SM of a data-centre Blackwell has


@contextmanager
def recording(recorder: Recorder) -> Iterator[None]:
    if not interpreter.installed():
        yield
        return
    from harness_min.backends.interpreter.driver import DRIVER
    from harness_min.backends.interpreter.kernel import InterpretedKernel

    # A launch through the result of warmup() was built by then, and has no values to run on.
    unrun = mock.patch.object(InterpretedKernel, "_run_grid")
    with (
        nullcontext() if recorder.execute else unrun,
        DRIVER.aimed_at(recorder.host_target),
        intercept("JITFunction", functools.partial(_launch, recorder)),
        intercept("Autotuner", functools.partial(_autotuned_launch, recorder)),
    ):
        yield


def _autotuned_launch(
    recorder: Recorder, run: Callable[..., Any], tuner: Any, /, *args: Any, **kwargs: Any
) -> Any:
    """Build every configuration that tuning would try."""
    tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
    configs = tuner.prune_configs(kwargs) if len(tuner.configs) > 1 else tuner.configs
    result = None
    for config in configs:
        with mock.patch.object(tuner, "configs", [config]):
            result = run(tuner, *args, **kwargs | {"warmup": True})
    return run(tuner, *args, **kwargs) if recorder.execute else result


def _launch(
    recorder: Recorder, run: Callable[..., Any], function: Any, /, *args: Any, **kwargs: Any
) -> Any:
    from harness_min.backends.interpreter.driver import DRIVER

    first = None
    for target in recorder.targets:
        with DRIVER.aimed_at(target):
            try:
                kernel = run(function, *args, **kwargs | {"warmup": True})
            except Exception as error:
                named = {k: v for k, v in kwargs.items() if isinstance(v, int | float | str)}
                named.pop("warmup")
                build = KernelBuild(function.__name__, _language(function), target, _listed(named))
                recorder.builds[build.kernel, build.launch, target] = _failed(build, error)
                continue
            first = first or kernel
            if kernel not in recorder.builds:
                recorder.builds[kernel] = _build(kernel, target)
    if recorder.execute and not kwargs["warmup"]:
        return run(function, *args, **kwargs)
    return first


def _build(kernel: Any, target: str) -> KernelBuild:
    src = kernel.src
    signature, constants = {}, {}
    for position, (name, kind) in enumerate(src.signature.items()):
        if (position,) in src.constants:
            constants[name] = src.constants[position,]
        else:
            aligned = ["tt.divisibility", 16] in src.attrs.get((position,), [])
            signature[name] = f"{kind}{':16' * aligned}"
    options = {name: getattr(kernel.options, name) for name in ("num_warps", "num_stages")}
    build = KernelBuild(
        kernel.name, _language(src.fn), target, _listed(constants | options), signature
    )
    try:
        assembly = kernel.asm["ptx" if target.startswith("sm_") else "amdgcn"]
    except Exception as error:  # from MLIR, LLVM or ptxas, which share no base class
        return _failed(build, error)
    if (columns := getattr(kernel.metadata, "tmem_size", None) or 0) > _TENSOR_MEMORY_COLUMNS:
        error_text = f"It needs {columns} columns of tensor memory, of {_TENSOR_MEMORY_COLUMNS}."
        return replace(build, error=error_text)
    return replace(build, **vars(kernel.resources), assembly=readable(assembly))


def _language(function: Any) -> str:
    return "gluon" if function.is_gluon() else "triton"


def _failed(build: KernelBuild, error: BaseException) -> KernelBuild:
    text = f"{type(error).__name__}: {error}"
    for cause in causes(error):  # an error in a called function is at the chain's end
        text += "" if str(cause) in text else f"\n{cause}"
    return replace(build, error=text.strip())


def _listed(values: dict[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in values.items())
