"""The entry point. The one rung already sizes its tiles by the shape."""

from harness_min.kernels.rope_training.triton_1_strided import ModelNew

__all__ = ["ModelNew"]
