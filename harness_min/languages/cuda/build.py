"""Compile each launched CUDA C++ kernel with NVRTC, for a recorder's targets."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any
from unittest import mock

from harness_min import cuda
from harness_min.backends import nvrtc, resources
from harness_min.backends.arguments import Geometry, pack, parameters
from harness_min.backends.errors import BuildError, LaunchError, Unsupported
from harness_min.backends.source import Source
from harness_min.languages.builds import KernelBuild, Recorder, readable


@contextmanager
def recording(recorder: Recorder) -> Iterator[None]:
    real = cuda.Kernel.__getitem__

    def launcher(kernel: cuda.Kernel, items: Any) -> Callable[..., None]:
        def launch(*values: Any) -> None:
            _record(recorder, kernel, Geometry.of(items), values)
            if recorder.execute:
                real(kernel, items)(*values)

        return launch

    with ExitStack() as patches:
        patches.enter_context(mock.patch.object(cuda.Kernel, "__getitem__", launcher))
        # `cuda.compile` tries a source at once, and it may hold what only that target can build.
        first_try = _architecture(recorder.host_target)
        patches.enter_context(mock.patch.object(nvrtc, "DEFAULT_ARCH", first_try))
        if not recorder.execute:  # the tensors have no values to copy
            patches.enter_context(mock.patch.object(cuda.Library, "set_constant"))
        yield


def _architecture(target: str) -> str:
    """From Hopper on, a suffix unlocks the instructions that only this very chip has."""
    return f"{target}a" if int(target.removeprefix("sm_")) >= 90 else target


def _record(
    recorder: Recorder, kernel: cuda.Kernel, geometry: Geometry, values: Sequence[Any]
) -> None:
    source = kernel._library._source
    if not recorder.nvidia_targets:
        raise Unsupported("CUDA C++ builds for NVIDIA targets only, such as sm_90.")
    for target in recorder.nvidia_targets:
        key = (source, kernel.name, geometry.block, geometry.shared_bytes, target)
        if key not in recorder.builds:
            recorder.builds[key] = _build(source, kernel.name, geometry, values, target)


def _build(
    source: Source, name: str, geometry: Geometry, values: Sequence[Any], target: str
) -> KernelBuild:
    threads = " x ".join(str(size) for size in geometry.block if size > 1) or "1"
    build = KernelBuild(name, "cuda", target, f"{threads} threads")
    try:
        built = nvrtc.build(source, _architecture(target), [name] * ("<" in name))
    except BuildError as error:
        return replace(build, error=str(error))
    if name not in built.symbols:
        raise LaunchError(f"There is no kernel {name}. The source has: {', '.join(built.symbols)}.")
    expected = parameters(name, built.signatures[name], source.text)
    pack(name, expected, values)
    symbol = built.symbols[name]
    others = rf"^(\.visible )?\.entry (?!{re.escape(symbol)}\().*?^}}\n"
    return replace(
        build,
        **vars(resources.of_ptxas_log(built.log, symbol, geometry.shared_bytes)),
        signature={parameter.name: parameter.type for parameter in expected},
        assembly=readable(re.sub(others, "", built.ptx, flags=re.MULTILINE | re.DOTALL)),
    )
