"""What the host side of a memory-bound kernel needs to know about its tensors and its GPU."""

import torch

WARP = 64 if torch.version.hip else 32  # threads; an AMD wavefront has twice NVIDIA's


def as_rows(x: torch.Tensor) -> torch.Tensor:
    """Return a matrix whose rows are each contiguous: a view, where there is one."""
    if x.dim() != 2:
        x = x.reshape(x.shape[:-1].numel(), x.shape[-1])
    return x if x.stride(1) == 1 else x.contiguous()


def multiprocessors(x: torch.Tensor) -> int:
    """Count the SMs of x's GPU. Off a GPU, a few: enough to share the work out."""
    if not x.is_cuda:
        return 2
    return int(torch.cuda.get_device_properties(x.device.index).multi_processor_count)
