"""The entry point. The one rung already sizes its tiles by the shape."""

from harness_min.kernels.swiglu_training.triton_1_recompute import ModelNew

__all__ = ["ModelNew"]
