"""The entry point. The one rung already sizes its tiles by the shape."""

from harness_min.kernels.rmsnorm_residual.triton_1_fused import ModelNew

__all__ = ["ModelNew"]
