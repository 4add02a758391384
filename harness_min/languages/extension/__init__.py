"""C++ and CUDA extensions, built by `torch.utils.cpp_extension.load_inline` or `load`."""

import torch

from harness_min.languages.base import Fault, Language
from harness_min.languages.extension import loader


class Extension(Language):
    def prepare(self, device: torch.device, source: bytes) -> None:
        loader.prepare(device, source)

    def classify(self, error: BaseException, device: torch.device, text: str) -> Fault | None:
        return Fault("build_failed", text) if "Error building extension" in text else None
