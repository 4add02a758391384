"""How much shared memory a kernel needs, without building all of it.

The compiler lays shared memory out before it hands a kernel to LLVM and ptxas. On large tiles it
gets that far in a tenth of a second, and those two then take many seconds. An autotuned GEMM would
pay them again for each configuration at each size that the judge tries.
"""

import contextlib
from collections.abc import Mapping
from typing import Any
from unittest import mock

from triton._C import libtriton


class _Allocated(Exception):
    """Leaves the compiler's stage once it has got as far as is needed."""


def needed(module: Any, stages: Mapping[str, Any]) -> int:
    """Take the front end's module through the NVIDIA back end's stages, up to the allocation."""
    passes, metadata = libtriton.nvidia.passes.ttgpuir, dict[str, Any]()
    add_allocation = passes.add_allocate_shared_memory_nv
    module = stages["ttgir"](stages["ttir"](module, metadata), metadata)

    def allocate_and_stop(pipeline: Any, *options: Any) -> None:
        add_allocation(pipeline, *options)
        pipeline.run(module, "shared memory")
        raise _Allocated

    # Triton's own stage assembles the pipeline, as the passes that come first differ by release.
    with (
        mock.patch.object(passes, "add_allocate_shared_memory_nv", allocate_and_stop),
        contextlib.suppress(_Allocated),
    ):
        stages["llir"](module, metadata)
    return int(module.get_int_attr("ttg.shared"))
