"""Run a model, and report each call of its modules and named functions as a program."""

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from harness_min.backends import internals
from harness_min.backends.internals import pytree
from harness_min.model.layout import Spec, spec
from harness_min.model.program import Program, is_literal
from harness_min.model.recorder import Recorder, Uncapturable, autocast
from harness_min.model.sites import Patch, Site

Structure = tuple[Any, ...]


@dataclass
class Call:
    """One call that can be captured. It holds no tensor."""

    site: Site
    program: Program
    sizes: tuple[int, ...]
    specs: tuple[Spec, ...]
    names: list[str]
    sources: list[int | str]  # for each input, its place among the arguments, or its attribute
    arguments: Structure  # args, kwargs, and what autocast was set to
    results: Structure
    inner: list["Call"]  # the calls directly within this one

    @functools.cached_property
    def signature(self) -> tuple[str, tuple[int, ...], tuple[Spec, ...]]:
        """Two calls with one signature differ only in the values of their tensors."""
        return self.program.key, self.sizes, self.specs


@dataclass
class Observed:
    """A call's tensors, which last only while the listener looks at them."""

    before: list[torch.Tensor]  # the inputs as they were; any but a parameter is a copy
    after: list[torch.Tensor]
    outputs: list[torch.Tensor]


def take_apart(tree: Any, tensors: list[torch.Tensor]) -> Structure:
    """Add the tree's distinct tensors to `tensors`, and describe all else."""
    if isinstance(tree, torch.Tensor):
        for place, known in enumerate(tensors):
            if known is tree:
                return ("tensor", place)
        tensors.append(tree)
        return ("tensor", len(tensors) - 1)
    if type(tree) is dict:
        return ("dict", tuple([(key, take_apart(x, tensors)) for key, x in tree.items()]))
    if type(tree) in (tuple, list, torch.Size):
        return (
            "list" if type(tree) is list else "tuple",
            tuple([take_apart(x, tensors) for x in tree]),
        )
    if is_literal(tree) or isinstance(tree, torch.device):
        return ("value", tree, type(tree))
    return ("object", type(tree))


def put_together(structure: Structure, tensors: Sequence[torch.Tensor]) -> Any:
    kind, content = structure[:2]
    if kind == "dict":
        return {key: put_together(part, tensors) for key, part in content}
    if kind in ("list", "tuple"):
        parts = [put_together(part, tensors) for part in content]
        return parts if kind == "list" else tuple(parts)
    return tensors[content] if kind == "tensor" else content


class _Frame:
    """A call that has begun. `obstacle` says why it cannot be captured, once that is known."""

    def __init__(
        self, site: Site, function: Any, args: Any, kwargs: Any, device: torch.device
    ) -> None:
        self.site, self.obstacle = site, ""
        self.inner: list[Call] = []
        self._given: list[torch.Tensor] = []
        self._arguments = take_apart((args, kwargs, autocast(device.type)), self._given)
        self._recorder: Recorder | None = None
        if found := _objects(self._arguments):
            self.obstacle = f"it is given a {found}, and not only tensors and plain values"
            return
        self._names = _parameter_names(function, args, kwargs)
        self._attributes, held = _attributes(site), site.held()
        self._recorder = Recorder(self._given, held, device)
        changeable = (
            x for x in [*self._given, *held.values()] if not isinstance(x, torch.nn.Parameter)
        )
        self._before = {id(x): copy_of(x) for x in changeable if x.layout == torch.strided}

    def record(self, function: Any, args: Any, kwargs: Any, result: Any) -> None:
        if self._recorder:
            try:
                self._recorder.record(function, args, kwargs, result)
            except Uncapturable as obstacle:
                self.obstacle, self._recorder, self._before = str(obstacle), None, {}

    def finish(self, result: Any) -> tuple[Call, Observed]:
        if self._recorder is None:
            raise Uncapturable(self.obstacle)
        outputs: list[torch.Tensor] = []
        results = take_apart(result, outputs)
        if found := _objects(results):
            raise Uncapturable(f"it returns a {found}, and not only tensors and plain values")
        if changed := _attributes(self.site).items() - self._attributes.items():
            raise Uncapturable(f"it sets its attribute {min(changed)[0]}")
        program, inputs, sources = self._recorder.finish(outputs)
        names = [
            self._names[id(x)] if isinstance(at, int) else at
            for x, at in zip(inputs, sources, strict=True)
        ]
        sizes, specs = tuple(self._recorder.sizes), tuple(map(spec, inputs))
        call = Call(
            self.site, program, sizes, specs, names, sources, self._arguments, results, self.inner
        )
        return call, Observed([self._before.get(id(x), x) for x in inputs], inputs, outputs)


class Tracer(TorchFunctionMode):
    """`heard(call, observed)` hears of each call as it ends. It may raise Uncapturable."""

    def __init__(self, device: torch.device, heard: Callable[[Call, Observed], None]) -> None:
        super().__init__()
        self._device, self._heard = device, heard
        self._frames: list[_Frame] = []
        self._paused = False
        self.obstacles: dict[Site, str] = {}

    @contextmanager
    def watching(self, sites: Sequence[Site]) -> Iterator[None]:
        with ExitStack() as stack:
            if internals.dynamo_is_imported():  # a compiled part must show its torch calls too
                stack.enter_context(torch.compiler.set_stance("force_eager"))
            for site in sites:
                wrapped = self._wrap(site, getattr(site.holder, site.attribute))
                stack.callback(Patch(site.holder, site.attribute, wrapped).undo)
            with self:
                yield

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if self._paused:
            return function(*args, **kwargs or {})
        with self._pause():
            result = function(*args, **kwargs or {})
            for frame in self._frames:
                frame.record(function, args, kwargs or {}, result)
        return result

    def _wrap(self, site: Site, function: Any) -> Any:
        @functools.wraps(function, updated=())
        def traced(*args: Any, **kwargs: Any) -> Any:
            if self._paused:
                return function(*args, **kwargs)
            with self._pause():
                frame = _Frame(site, function, args, kwargs, self._device)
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

        return traced

    def _finish(self, frame: _Frame, result: Any) -> None:
        try:
            call, observed = frame.finish(result)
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


def copy_of(x: torch.Tensor) -> torch.Tensor:
    """Copy a tensor with its strides, on which the views that a program takes depend."""
    x = x.detach()
    span = 1 + sum((n - 1) * stride for n, stride in zip(x.shape, x.stride(), strict=True))
    memory = x.as_strided((span if x.numel() else 0,), (1,)).clone()
    return memory.as_strided(x.shape, x.stride())


def _objects(structure: Structure) -> str:
    """Name the type of the first thing in a structure that is no tensor and no plain value."""
    kind, content = structure[:2]
    if kind in ("dict", "list", "tuple"):
        parts = [part for _, part in content] if kind == "dict" else content
        return next(filter(None, map(_objects, parts)), "")
    return str(content.__name__) if kind == "object" else ""


def _attributes(site: Site) -> dict[str, Any]:
    return site.settings() | {name: id(x) for name, x in site.held().items()}


def _parameter_names(function: Any, args: Any, kwargs: Any) -> dict[int, str]:
    """Name each tensor, by its id, after the parameter that it is passed as."""
    try:
        names = list(inspect.signature(getattr(function, "forward", function)).parameters)
    except ValueError:  # a function written in C has no signature
        names = ["query", "key", "value"] if "attention" in function.__name__ else []
    named = [*zip([*names, *["x"] * len(args)], args, strict=False), *kwargs.items()]
    return {id(x): name for name, tree in reversed(named) for x in pytree.tree_leaves(tree)}
