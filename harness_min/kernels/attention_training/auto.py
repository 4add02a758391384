"""The entry point. It is flash_attention's, which has a backward pass."""

from harness_min.kernels.flash_attention.auto import ModelNew

__all__ = ["ModelNew"]
