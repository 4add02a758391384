"""C++ and CUDA extensions, built by `torch.utils.cpp_extension.load_inline` or `load`.

On a GPU, torch builds them (on_gpu.py). With none, the CPU runner does (on_cpu.py): the host code
is compiled against include/hm, which stands in for torch's and CUDA's headers, and runs as a
process that asks Python for every tensor operation and every launch (host.py).
"""

from contextlib import AbstractContextManager
from unittest import mock

import torch

from harness_min.backends.errors import Unsupported
from harness_min.languages.base import Fault, Language
from harness_min.languages.builds import Recorder
from harness_min.languages.extension import loader, on_cpu


class Extension(Language):
    def prepare(self, device: torch.device, source: bytes) -> None:
        loader.prepare(device, source)

    def classify(self, error: BaseException, device: torch.device, text: str) -> Fault | None:
        """A declaration with no definition shows on a GPU only when the module is imported."""
        is_unlinked = isinstance(error, ImportError) and (error.path or "").endswith(".so")
        failed = "Error building extension" in text or (is_unlinked and "extensions" in text)
        return Fault("build_failed", text) if failed else None

    def building(self, recorder: Recorder) -> AbstractContextManager[object]:
        refusal = Unsupported(
            "`build` does not take extensions. Give the .cu file to cuda.compile."
        )
        return mock.patch.object(on_cpu, "load", side_effect=refusal)
