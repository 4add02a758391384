"""Load one side's model and call it on the judge's buffers. Requests arrive as method calls."""

import copy
import sys
import threading
import time
from typing import Any

import torch

from harness_min.backends import internals, precision, stand_in, stopwatch, trace
from harness_min.backends.internals import pytree
from harness_min.judge import dynamo
from harness_min.judge.buffers import Handle, Slot
from harness_min.judge.problem import Problem, construct
from harness_min.judge.script import Script
from harness_min.judge.tensors import as_bytes, flatten, sample, span
from harness_min.judge.verdict import Refusal
from harness_min.judge.worker import parameters
from harness_min.judge.worker.watch import Watch


class Runner:
    def __init__(self, device: torch.device, role: str, source: Any, tf32: bool) -> None:
        """`source` is a Script, or, where nothing is isolated, a function, module or class."""
        self._device, self._role, self._source, self._tf32 = device, role, source, tf32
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
        self,
        case: int,
        overrides: dict[str, Any],
        arguments: list[Any],
        seed: int,
        handle: Handle,
        state: dict[str, Slot],
    ) -> dict[str, Any]:
        """Construct the model for one shape, and give it the reference's parameters by name."""
        if self._factory is None:
            self._factory = self._load(overrides)
        with precision.policy(self._tf32):
            model = construct(self._factory, arguments, seed, self._device)
        missing, stale = list(state), list[str]()
        if isinstance(model, torch.nn.Module):
            tensors = {name: slot.view(self._open(handle)) for name, slot in state.items()}
            missing, stale = parameters.load(model, tensors)
        self._models[case] = torch.compile(model) if self._role == "compiled" else model
        self._synchronize()
        return {"missing": missing, "stale": stale}

    def call(self, case: int, handle: Handle, inputs: list[Any], watch: bool) -> dict[str, Any]:
        """Call the model once: under watch, or else exactly as a timed call."""
        self._outputs, self._probes = [], []
        shared = self._open(handle)
        # Kernels were measured up to 70% slower on memory mapped through IPC, so a timed call
        # gets a copy. It is copied back, for the judge to see what the call did to its inputs.
        raw = shared.to(self._device, copy=bool(self._stopwatch) and not watch)
        arguments = pytree.tree_map_only(Slot, lambda slot: slot.view(raw), inputs)
        tensors = [x for x in pytree.tree_leaves(arguments) if isinstance(x, torch.Tensor)]
        model, threads, ms = self._models[case], set(threading.enumerate()), None
        graphs = internals.compiled_graphs()
        with torch.no_grad(), precision.policy(self._tf32):
            if watch:
                with self._watch.call(tensors):
                    result = model(*arguments)
            elif self._stopwatch:
                restore = _spoil(tensors)
                result = self._stopwatch.run(lambda: model(*arguments), prepare=restore)
            else:
                with dynamo.uncompiled():  # it cannot trace the interpreter, or build a GPU's code
                    result = model(*arguments)
        started = set(threading.enumerate()) - threads
        self._outputs = [self._plain(x) for x in flatten(result, self._device)]
        self._probes = [x.clone() for x in self._samples()]
        if self._stopwatch and not watch:
            ms = self._stopwatch.milliseconds()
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
        return {
            "outputs": [{"shape": list(x.shape), "dtype": str(x.dtype)} for x in self._outputs],
            "ms": ms,
            **(self._watch.report(self._outputs) if watch else {}),
        }

    def trace(self, case: int, handle: Handle, inputs: list[Any]) -> dict[str, Any]:
        """List the kernels of one call. Tracing slows later launches, so this comes last."""
        assert self._stopwatch
        self._outputs, self._probes = [], []
        raw = self._open(handle).to(self._device, copy=True)
        arguments = pytree.tree_map_only(Slot, lambda slot: slot.view(raw), inputs)
        with torch.no_grad(), precision.policy(self._tf32):
            rows = trace.kernels(self._stopwatch, lambda: self._models[case](*arguments))
        return {"kernels": rows[:200]}

    def deliver(self, handle: Handle, slots: list[Slot]) -> dict[str, Any]:
        """Copy the last call's outputs into the judge's buffer."""
        for output, slot in zip(self._outputs, slots, strict=True):
            slot.view(self._open(handle)).copy_(output)
        self._synchronize()
        return self.linger(0.0)

    def linger(self, seconds: float) -> dict[str, Any]:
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
        return {}

    def release(self, keep_outputs: bool = False) -> dict[str, Any]:
        """Hand memory back, so that the judge has room for its float64 reference."""
        if not keep_outputs:
            self._outputs, self._probes = [], []
        if self._stopwatch:
            torch.cuda.empty_cache()
        return {}

    def _load(self, overrides: dict[str, Any]) -> Any:
        if not isinstance(self._source, Script):
            if isinstance(self._source, type):
                return self._source
            is_module = isinstance(self._source, torch.nn.Module)
            return lambda *_: copy.deepcopy(self._source) if is_module else self._source
        if self._role in ("reference", "compiled"):
            return Problem(self._source, overrides).module.Model
        return self._source.model()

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
