"""@triton.autotune with no clock to choose by.

Any configuration might win on some GPU, so all must be right. Each runs once on every new shape.
Later calls take turns among them, those whose results stand out first, and the judge's own
comparison decides.
"""

import itertools
import warnings
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch
from triton.runtime.autotuner import Autotuner

from harness_min.backends.internals import pytree

_FAR = 1e6  # the distance between a number and a NaN
_SUSPECT = 0.05  # of a tensor's largest value


def install() -> None:
    run = Autotuner.run

    def run_in_turn(tuner: Any, *args: Any, **kwargs: Any) -> Any:
        if len(tuner.configs) == 1:
            return run(tuner, *args, **kwargs)
        with mock.patch.object(tuner, "configs", [_choose(tuner, args, kwargs)]):
            return run(tuner, *args, **kwargs)

    Autotuner.run = run_in_turn


def _choose(tuner: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
    named = {name: x for name, x in (tuner.nargs | kwargs).items() if name in tuner.arg_names}
    key = (
        *(named[name] for name in tuner.keys if name in named),
        *(str(x.dtype) for x in named.values() if hasattr(x, "dtype")),
    )
    leaves = pytree.tree_leaves(list(named.values()))
    leaves = [x if torch.is_tensor(x) else getattr(x, "base", x) for x in leaves]  # a descriptor's
    tensors = [x for x in leaves if torch.is_tensor(x)]
    shapes = tuple(x.shape for x in tensors)
    tuned = vars(tuner).setdefault("_tuned", {})
    if first := key not in tuned:
        tuned[key] = tuner.prune_configs(kwargs), {}
    configs, turns = tuned[key]
    if len(configs) == 1:
        return configs[0]
    if shapes not in turns:
        turns[shapes] = _survey(tuner, configs, tensors, args, kwargs, leave_traces=first)
    tuner.cache[key] = config = next(turns[shapes])
    if first:
        tuner.pre_hook(tuner.nargs | kwargs | config.all_kwargs(), reset_only=True)
    return config


def _survey(
    tuner: Any,
    configs: list[Any],
    tensors: list[torch.Tensor],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    leave_traces: bool,
) -> Iterator[Any]:
    """Run each configuration from the same state, and return the order in which to use them.

    On a GPU, tuning leaves its runs' effects behind unless a hook undoes them, which is a classic
    bug in kernels that accumulate. `leave_traces` keeps the last run's.
    """
    saved = [(x.untyped_storage(), x.untyped_storage().clone()) for x in tensors]
    outcomes: dict[str, tuple[Any, list[torch.Tensor]]] = {}
    seen: list[torch.Tensor] = []
    post_hook = tuner.post_hook

    def restore() -> None:
        for storage, copy in saved:
            storage.copy_(copy)

    def look(*arguments: Any, **named: Any) -> None:
        seen[:] = [x.detach().flatten().to(torch.float32, copy=True) for x in tensors if x.numel()]
        post_hook(*arguments, **named)

    def once(call: Callable[[], None], **_: Any) -> list[float]:
        call()
        return [0.0]

    with mock.patch.dict(vars(tuner), do_bench=once, post_hook=look):
        for config in configs:
            # num_warps and num_stages change no result here, unless the kernel reads them.
            values = repr({k: v for k, v in config.all_kwargs().items() if k in tuner.arg_names})
            if values not in outcomes:
                restore()
                if tuner._bench(*args, config=config, **kwargs) == [0.0]:  # else it does not fit
                    outcomes[values] = config, seen.copy()
    if not leave_traces:
        restore()
    if not outcomes:
        return itertools.cycle(configs)  # launching one will say why none fits
    return itertools.cycle(_outliers_first(tuner.base_fn.__name__, list(outcomes.values())))


def _outliers_first(kernel: str, outcomes: list[tuple[Any, list[torch.Tensor]]]) -> list[Any]:
    """Alternate between the farthest from the median result and the nearest: most may be wrong."""
    distances = [0.0] * len(outcomes)
    for versions in zip(*(tensors for _, tensors in outcomes), strict=True):
        results = torch.stack(versions)
        largest = results.nan_to_num(0, 0, 0).abs().max().clamp(min=1e-30)
        results = (results / largest).nan_to_num(_FAR, _FAR, -_FAR)
        apart = (results - results.median(0).values).abs().amax(1).tolist()
        distances = list(map(max, distances, apart))
    ranked = sorted(range(len(outcomes)), key=lambda i: -distances[i])
    if distances[ranked[0]] > _SUSPECT:
        odd, usual = (outcomes[i][0].kwargs for i in (ranked[0], ranked[-1]))
        warnings.warn(f"{kernel} computes different values with {odd} and {usual}.", stacklevel=1)
    pairs = zip(ranked, reversed(ranked), strict=True)
    return [outcomes[i][0] for i in dict.fromkeys(itertools.chain.from_iterable(pairs))]
