"""Counters through which the blocks of one launch share out work, or find which is the last."""

import torch

_kept: dict[tuple[torch.device, int], torch.Tensor] = {}


def zeros(count: int, device: torch.device) -> torch.Tensor:
    """Return at least `count` int32 zeros, for a kernel that leaves them zero again.

    Filling them is a launch of its own, so each stream keeps its counters: its kernels never run
    together. A graph may be replayed on any stream, and so gets fresh ones.
    """
    if device.type != "cuda" or torch.cuda.is_current_stream_capturing():
        return torch.zeros(count, dtype=torch.int32, device=device)
    key = device, torch.cuda.current_stream(device).cuda_stream
    if key not in _kept or len(_kept[key]) < count:
        _kept[key] = torch.zeros(count, dtype=torch.int32, device=device)
    return _kept[key]
