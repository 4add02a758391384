"""Any other language. On a GPU, its kernels are known by the memory that they write."""

import re

import torch

from harness_min.languages.base import Fault, Language

_NO_GPU = re.compile(
    "not compiled with CUDA|No CUDA GPUs|no NVIDIA driver|CUDA driver|0 active drivers|CUDA_HOME"
)


class Other(Language):
    def classify(self, error: BaseException, device: torch.device, text: str) -> Fault | None:
        if device.type == "cpu" and _NO_GPU.search(str(error)):
            return Fault("needs_gpu", f"The candidate asks for a GPU, and none is in use.\n{text}")
        return None
