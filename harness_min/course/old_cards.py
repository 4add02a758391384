"""Work on the CPU where the GPU cannot multiply in bf16, as Colab's free T4 cannot."""

import os

import torch

from harness_min.backends import devices, interpreter

# Chapters that time bf16 tensor cores throughout. The others guard the cells that do. The list is
# here and not in the chapters, so that it also serves notebooks that were downloaded earlier.
CHAPTERS_IN_BF16 = ("09_attention",)


def use_cpu_without_bf16() -> str | None:
    """If the GPU is older than Ampere, make this process use the CPU, and return the GPU's name.

    Call it before Triton is first used. On such a card Triton builds a bf16 `tl.dot` from scalar
    multiplications, which is very slow to compile and to run, and torch has no fused attention.
    """
    device = devices.choose()
    if device.type != "cuda" or torch.cuda.get_device_capability(device) >= (8, 0):
        return None
    os.environ["HARNESS_MIN_DEVICE"] = "cpu"
    interpreter.self_test()
    return devices.name(device)
