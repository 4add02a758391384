"""Give a candidate the reference's parameters, whatever it calls them."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import torch

from harness_min.backends.tensors import as_words, identical


@dataclass
class Loaded:
    missing: list[str]  # the reference's tensors that found no place
    stale: list[str]  # the candidate's that may have been computed from values now replaced
    renamed: dict[str, str] = field(default_factory=dict)  # the reference's name -> the candidate's
    rearranged: list[str] = field(default_factory=list)  # it holds these, in an order of its own


def load(model: torch.nn.Module, state: dict[str, torch.Tensor]) -> Loaded:
    """Copy by name, then in order among tensors of one size."""
    own = {k: x for k, x in model.state_dict().items() if torch.is_tensor(x)}
    placed = {k: x for k, x in state.items() if k in own and own[k].shape == x.shape}
    theirs = {k: x for k, x in state.items() if k not in placed and _is_weight(x)}
    ours = {k: x for k, x in own.items() if k not in placed and _is_weight(x)}
    loaded = Loaded([], [])
    # Both models were built from one seed. A tensor that already has the right values is left
    # alone, since it may hold them transposed.
    held = {k: _contents(x) for k, x in ours.items()} if theirs else {}
    for name in list(theirs) if held else []:
        wanted = _contents(theirs[name])
        if twin := next((k for k in ours if held[k] == wanted), None):
            if identical(theirs.pop(name), ours.pop(twin).to(state[name].device)):
                loaded.renamed[name] = twin
            else:
                loaded.rearranged.append(name)
    sizes: dict[object, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for side, tensors in enumerate((theirs, ours)):
        for name, x in tensors.items():
            sizes[x.numel(), x.is_floating_point()][side].append(name)
    for old, new in sizes.values():
        pairs = list(zip(old, new, strict=True)) if len(old) == len(new) else []
        if all(_same_layout(theirs[a], ours[b]) for a, b in pairs):
            placed |= {b: theirs.pop(a).reshape(ours[b].shape) for a, b in pairs}
            loaded.renamed |= dict(pairs)
    kept = [k for k in _kept(model) if k not in placed]
    changed = kept and any(not identical(own[k], x.to(own[k])) for k, x in placed.items())
    model.load_state_dict(placed, strict=False)
    loaded.missing, loaded.stale = list(theirs), kept if changed else []
    return loaded


def _is_weight(x: torch.Tensor) -> bool:
    """One whole number is a counter, such as a batch norm's."""
    return x.is_floating_point() or x.numel() > 1


def _contents(x: torch.Tensor) -> tuple[object, ...]:
    """Digest a tensor's values, in whatever order they lie."""
    return x.dtype, x.numel(), int(as_words(x).sum())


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
