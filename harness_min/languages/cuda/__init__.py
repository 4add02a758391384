"""CUDA C++ through `harness_min.cuda`, which announces its launches and raises KernelErrors."""

from contextlib import AbstractContextManager

import torch

from harness_min.backends.errors import reason_named_in
from harness_min.languages.base import Fault, Language
from harness_min.languages.builds import Recorder
from harness_min.languages.cuda import build


class Cuda(Language):
    def classify(self, error: BaseException, device: torch.device, text: str) -> Fault | None:
        """A GPU reports a fault late, so torch raises it, with debugging advice that is cut."""
        if reason := reason_named_in(text):
            return Fault(reason, text.split("\nSearch for")[0].split("\nCUDA kernel errors")[0])
        return None

    def building(self, recorder: Recorder) -> AbstractContextManager[object]:
        return build.recording(recorder)
