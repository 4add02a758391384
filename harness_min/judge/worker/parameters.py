"""Give a candidate the reference's parameters, whatever it calls them."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import torch

_WORDS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


@dataclass
class Loaded:
    missing: list[str]  # the reference's tensors that found no place
    stale: list[str]  # the candidate's that may have been computed from values now replaced


def load(model: torch.nn.Module, state: dict[str, torch.Tensor]) -> Loaded:
    """Copy by name, then in order among tensors of one size."""
    own = {k: x for k, x in model.state_dict().items() if torch.is_tensor(x)}
    placed = {k: x for k, x in state.items() if k in own and own[k].shape == x.shape}
    theirs = {k: x for k, x in state.items() if k not in placed and x.is_floating_point()}
    ours = {k: x for k, x in own.items() if k not in placed and x.is_floating_point()}
    # Both models were built from one seed. A tensor that already has the right values is left
    # alone, since it may hold them transposed.
    held = {k: _contents(x) for k, x in ours.items()} if theirs else {}
    for name in list(theirs) if held else []:
        wanted = _contents(theirs[name])
        if twin := next((k for k in ours if held[k] == wanted), None):
            del theirs[name], ours[twin]
    sizes: dict[int, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for side, tensors in enumerate((theirs, ours)):
        for name, x in tensors.items():
            sizes[x.numel()][side].append(name)
    for old, new in sizes.values():
        pairs = list(zip(old, new, strict=True)) if len(old) == len(new) else []
        if all(_same_layout(theirs[a], ours[b]) for a, b in pairs):
            placed |= {b: theirs.pop(a).reshape(ours[b].shape) for a, b in pairs}
    kept = [k for k in _kept(model) if k not in placed]
    changed = kept and any(not torch.equal(own[k], x.to(own[k])) for k, x in placed.items())
    model.load_state_dict(placed, strict=False)
    return Loaded(list(theirs), kept if changed else [])


def _contents(x: torch.Tensor) -> tuple[object, ...]:
    """Digest a tensor's values, in whatever order they lie."""
    return x.dtype, x.numel(), int(x.flatten().view(_WORDS[x.itemsize]).sum())


def _same_layout(a: torch.Tensor, b: torch.Tensor) -> bool:
    return min(a.dim(), b.dim()) == 1 or a.squeeze().shape == b.squeeze().shape


def _kept(model: torch.nn.Module) -> list[str]:
    """Name the float tensors that a model keeps beside its parameters."""
    shared = {x.untyped_storage().data_ptr() for x in model.parameters() if _plain(x)}
    return [
        f"{prefix}.{name}".lstrip(".")
        for prefix, module in model.named_modules()
        for name, x in [*vars(module).items(), *module.named_buffers(recurse=False)]
        if _plain(x) and x.is_floating_point()
        if x.numel() > 1 and x.untyped_storage().data_ptr() not in shared
    ]


def _plain(x: Any) -> bool:
    return type(x) in (torch.Tensor, torch.nn.Parameter) and x.layout == torch.strided
