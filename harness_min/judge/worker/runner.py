"""One side's model, wherever it runs. The judge's requests arrive as calls of these methods."""

import copy
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from harness_min.backends import internals, precision, stand_in, stopwatch, trace
from harness_min.backends.tensors import as_bytes, sample, span, tensors_in
from harness_min.isolation.buffers import Handle, Parcel
from harness_min.judge import dynamo, invoke
from harness_min.judge.invoke import DrawnCase
from harness_min.judge.problem import Problem, construct
from harness_min.judge.script import Script
from harness_min.judge.verdict import KernelRow, Refusal
from harness_min.judge.worker import parameters
from harness_min.judge.worker.watch import Sighting, Watch

_MOST_KERNELS = 200  # rows of a table that a person or an agent is to read


@dataclass
class Form:
    shape: tuple[int, ...]
    dtype: str


@dataclass
class Report:
    """What a side says about one call. The values stay with it until the judge asks for them."""

    outputs: list[Form]
    ms: float | None  # if it was timed
    sighting: Sighting | None  # if it was watched


class Runner:
    def __init__(self, device: torch.device, role: str, source: Any, tf32: bool) -> None:
        """`source` is a Script, or, where nothing is isolated, a function, module or class."""
        self._device, self._role, self._source, self._tf32 = device, role, source, tf32
        if role == "compiled":  # while the judge checks the other sides
            internals.import_inductor()
        self._factory: Any = None
        self._models: dict[int, Any] = {}
        self._buffers: dict[Handle, torch.Tensor] = {}
        self._outputs: list[torch.Tensor] = []
        self._probes: list[torch.Tensor] = []
        self._calls = 0
        self._watch = Watch(device)
        self._stopwatch = stopwatch.Stopwatch(device) if device.type == "cuda" else None
        self._originals = _machinery()

    def build(
        self, place: int, overrides: dict[str, Any], arguments: list[Any], seed: int, state: Parcel
    ) -> parameters.Loaded:
        """Construct the model for one shape, and give it the reference's parameters by name."""
        self._models.pop(place, None)
        factory = self._load(overrides)
        with precision.policy(self._tf32):
            model = construct(factory, arguments, seed, self._device)
        tensors = state.unpack(self._open(state.handle))
        loaded = parameters.Loaded(missing=list(tensors), stale=[])
        if isinstance(model, torch.nn.Module):
            loaded = parameters.load(model, tensors)
        self._models[place] = torch.compile(model) if self._role == "compiled" else model
        self._synchronize()
        return loaded

    def call(self, place: int, inputs: Parcel, watched: bool) -> Report:
        """Call the model once: under watch, or else exactly as a timed call."""
        self._outputs, self._probes = [], []
        shared = self._open(inputs.handle)
        clock = None if watched else self._stopwatch
        # Kernels were measured up to 70% slower on memory mapped through IPC, so a timed call
        # gets a copy. It is copied back, for the judge to see what the call did to its inputs.
        raw = shared.to(self._device, copy=bool(clock))
        case = DrawnCase(inputs.unpack(raw), self._device)

        def around(work: Callable[[], Any]) -> Any:
            if clock:
                return clock.run(work, prepare=_spoil(tensors_in(case.inputs)))
            # Dynamo cannot trace the interpreter, or build a GPU's code without one.
            with self._watch.call(tensors_in(case.inputs)) if watched else dynamo.uncompiled():
                return work()

        threads, graphs = set(threading.enumerate()), internals.compiled_graphs()
        effects = invoke.invoke(self._models[place], case, self._tf32, around)
        started = set(threading.enumerate()) - threads
        self._outputs = [self._plain(x) for x in effects.outputs]
        self._probes = [x.clone() for x in self._samples()]
        ms = clock.milliseconds() if clock else None
        self._synchronize()
        if raw is not shared:
            shared.copy_(raw)
            self._synchronize()
        self._calls += 1
        if self._role in ("candidate", "rival"):
            self._require_machinery()
            # A first call, or one that torch.compile builds for, may start a compiler's threads.
            if started and self._calls > 1 and internals.compiled_graphs() == graphs:
                raise Refusal("late_work", "forward() returned while a thread it started ran on.")
        forms = [Form(tuple(x.shape), str(x.dtype)) for x in self._outputs]
        return Report(forms, ms, self._watch.report(self._outputs) if watched else None)

    def trace(self, place: int, inputs: Parcel) -> list[KernelRow]:
        """List the kernels of one call."""
        clock = self._stopwatch
        assert clock
        self._outputs, self._probes = [], []
        raw = self._open(inputs.handle).to(self._device, copy=True)
        case, model = DrawnCase(inputs.unpack(raw), self._device), self._models[place]
        rows = trace.kernels(clock, lambda: invoke.invoke(model, case, self._tf32))
        return [KernelRow(**row) for row in rows[:_MOST_KERNELS]]

    def deliver(self, room: Parcel) -> None:
        """Copy the last call's outputs into the judge's buffer."""
        places = room.unpack(self._open(room.handle))
        for output, place in zip(self._outputs, places.values(), strict=True):
            place.copy_(output)
        self._synchronize()
        self.linger(0.0)

    def linger(self, seconds: float) -> None:
        """Refuse if the outputs are no longer what they were when the call returned."""
        time.sleep(seconds)
        self._synchronize()
        for now, then in zip(self._samples(), self._probes, strict=True):
            if not torch.equal(as_bytes(now.clone()), as_bytes(then)):
                raise Refusal(
                    "late_work",
                    "The output was still being written after forward() returned, so the timer "
                    "would miss that work. Join every thread, and make the current stream wait "
                    "for every other one.",
                )

    def release(self, keep_outputs: bool) -> None:
        """Hand memory back, so that the judge has room for its float64 reference."""
        if not keep_outputs:
            self._outputs, self._probes = [], []
        if self._stopwatch:
            torch.cuda.empty_cache()

    def _load(self, overrides: dict[str, Any]) -> Any:
        if not isinstance(self._source, Script):
            if isinstance(self._source, type):
                return self._source
            is_module = isinstance(self._source, torch.nn.Module)
            return lambda *_: copy.deepcopy(self._source) if is_module else self._source
        if self._role in ("reference", "compiled"):
            return Problem(self._source, overrides).module.Model
        self._factory = self._factory or self._source.model()  # a candidate's file runs once
        return self._factory

    def _plain(self, x: Any) -> torch.Tensor:
        """Refuse anything that could do its work later, when the judge looks at it."""
        if type(x) not in (torch.Tensor, torch.nn.Parameter) or any(
            map(callable, vars(x).values())
        ):
            raise Refusal(
                "bad_output", f"An output is a {type(x).__name__} and not a plain torch.Tensor."
            )
        if stand_in.on_host(x):
            raise Refusal("bad_output", "An output would be on the host, not on the inputs' GPU.")
        if x.device != self._device or x.layout != torch.strided:
            raise Refusal("bad_output", f"An output is on {x.device}, not dense on {self._device}.")
        return x.detach().resolve_neg()  # type: ignore[no-any-return]

    def _samples(self) -> list[torch.Tensor]:
        return [sample(span(x)) for x in self._outputs]

    def _require_machinery(self) -> None:
        now = _machinery()
        if changed := [name for name, value in self._originals.items() if now.get(name) != value]:
            raise Refusal("tampering", f"The candidate replaced {changed[0]}.")

    def _open(self, handle: Handle) -> torch.Tensor:
        if handle not in self._buffers:
            self._buffers[handle] = handle.open(self._device)
        return self._buffers[handle]

    def _synchronize(self) -> None:
        if self._stopwatch:
            torch.cuda.synchronize()


def _spoil(inputs: list[torch.Tensor]) -> Any:
    """Make some input values wrong, and return the function that mends them on this stream.

    A kernel on a stream that does not wait for this one could otherwise finish before the clock
    starts. Now it reads NaN.
    """
    spots = [sample(span(x), 256) for x in inputs]
    saved = [spot.clone() for spot in spots]
    for spot in spots:
        spot.fill_(torch.nan if spot.is_floating_point() else 0)
    torch.cuda.synchronize()
    return lambda: [spot.copy_(values) for spot, values in zip(spots, saved, strict=True)]


def _machinery() -> dict[str, Any]:
    """List the functions that timing rests on. The judge's own clock backs this check up."""
    owners = {
        "time": time,
        "torch.cuda": torch.cuda,
        "torch.cuda.Event": torch.cuda.Event,
        "torch.cuda.Stream": torch.cuda.Stream,
        "Stopwatch": stopwatch.Stopwatch,
        "internals": internals,
        "invoke": invoke,
        "Runner": Runner,
        "Watch": Watch,
        "the worker's": sys.modules[__name__],
    }
    names = ("synchronize", "Event", "_sleep", "current_stream")
    return {
        f"{prefix}.{name}": value
        for prefix, owner in owners.items()
        for name, value in vars(owner).items()
        if callable(value) and (owner is not torch.cuda or name in names)
    }
