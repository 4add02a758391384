"""Run a model, and report each call of its modules and named functions as a program."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from harness_min.backends.internals import pytree
from harness_min.judge.dynamo import uncompiled
from harness_min.model.call import Call, Frame, Observed
from harness_min.model.heads import Head
from harness_min.model.program import Uncapturable
from harness_min.model.reads import Listener
from harness_min.model.sites import Patch, Site, sites
from harness_min.model.workload import Workload, repeatable


class Tracer(TorchFunctionMode):
    """`heard(call, observed)` hears of each call as it ends. It may raise Uncapturable."""

    def __init__(self, device: torch.device, heard: Callable[[Call, Observed], None]) -> None:
        super().__init__()
        self._device, self._heard = device, heard
        self._frames: list[Frame] = []
        self._paused = False
        self._listener = Listener(self._passing_to(Frame.read), self._passing_to(Frame.write))
        self.obstacles: dict[Site, str] = {}

    def trace(self, module: torch.nn.Module, workload: Workload, heads: Sequence[Head]) -> None:
        """Do the work once, and then each head and its loss again, as one call."""
        with repeatable(module, self._device):
            work = workload.prepare(module)
            with self.watching(sites(module, workload.functions)):
                work()
            with self.watching([head.site for head in heads]):
                for head in heads:
                    while head.calls:
                        head.calls.pop(0)()

    @contextmanager
    def watching(self, sites: Sequence[Site]) -> Iterator[None]:
        with ExitStack() as stack:
            stack.enter_context(uncompiled())  # a compiled part must show its torch calls too
            for site in sites:
                stack.enter_context(_diverted(site, functools.partial(self._call, site)))
            stack.enter_context(self._listener).watch(torch.nn.Module)
            with self:
                yield

    def _passing_to(self, method: Callable[..., None]) -> Callable[..., None]:
        def tell(*arguments: Any) -> None:
            if not self._paused:
                with self._pause():
                    for frame in self._frames:
                        method(frame, *arguments)

        return tell

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if self._paused:
            return function(*args, **kwargs or {})
        with self._pause():
            operands = pytree.tree_leaves((args, kwargs))
            for frame in self._frames:
                frame.foresee(operands)
            result = function(*args, **kwargs or {})
            for frame in self._frames:
                frame.record(function, args, kwargs or {}, result)
        return result

    def _call(self, site: Site, function: Any, args: Any, kwargs: Any) -> Any:
        if self._paused:
            return function(*args, **kwargs)
        with self._pause():
            frame = Frame(site, function, args, kwargs, self._device, self._listener)
            if site.module is None:
                modules = [f.site.module for f in self._frames if f.site.module is not None]
                site.callers.update(modules[-1:])
        self._frames.append(frame)
        try:
            result = function(*args, **kwargs)
        finally:
            self._frames.pop()
        with self._pause():
            self._finish(frame, result)
        return result

    def _finish(self, frame: Frame, result: Any) -> None:
        try:
            call, observed = frame.finish(result)
            # Hooks of our own hide the listener's steps from those of activation checkpointing.
            with torch.autograd.graph.saved_tensors_hooks(torch.detach, lambda x: x):
                self._heard(call, observed)
            found = [call]
        except Uncapturable as obstacle:
            self.obstacles.setdefault(frame.site, str(obstacle))
            found = frame.inner
        if self._frames:
            self._frames[-1].inner += found

    @contextmanager
    def _pause(self) -> Iterator[None]:
        """What the tracer itself asks of torch is no part of the model."""
        self._paused = True
        try:
            yield
        finally:
            self._paused = False


@contextmanager
def _diverted(site: Site, to: Callable[[Any, Any, Any], Any]) -> Iterator[None]:
    """For a while, turn a site's calls into `to(function, args, kwargs)`.

    Others may keep the wrapper for good, as torch's own tables of functions do. So afterwards it
    calls the function alone, and holds neither the tracer nor the model.
    """
    function, targets = getattr(site.holder, site.attribute), [to]

    @functools.wraps(function, updated=())
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return targets[0](function, args, kwargs) if targets else function(*args, **kwargs)

    patch = Patch(site.holder, site.attribute, wrapper)
    try:
        yield
    finally:
        patch.undo()
        targets.clear()
