"""One problem on one device: hand inputs to a side, and decide whether what comes back is right."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from harness_min.backends.internals import pytree
from harness_min.judge import ties
from harness_min.judge.buffers import GUARD_BYTE, Buffer, Slot
from harness_min.judge.compare import Expected
from harness_min.judge.explain import explain
from harness_min.judge.reference import Reference
from harness_min.judge.side import Side, field
from harness_min.judge.tensors import checksum
from harness_min.judge.trials import Trial
from harness_min.judge.verdict import REASONS, Culprit, KernelRow, Refusal

_LINGER_SECONDS = 0.25


@dataclass
class Case:
    """One shape of the problem. Case 0 is the main one, which is also timed."""

    number: int
    reference: Reference

    def draw(self, trial: Trial) -> list[Any]:
        return trial.draw(self.reference.problem, self.reference.device)


@dataclass
class Answer:
    outputs: list[Expected]
    checksums: list[tuple[int, ...]]  # of the inputs, before anything ran on them

    @property
    def holds(self) -> bool:
        """Whether the reference itself is to be trusted on these inputs."""
        return all(output.finite and output.accurate for output in self.outputs)


class Session:
    def __init__(self, device: torch.device, folder: Path, ipc: bool) -> None:
        self.device = device
        self._inbox, self._outbox = Buffer(device, folder, ipc), Buffer(device, folder, ipc)
        self._earlier: dict[tuple[Side, int], dict[tuple[int, ...], Trial]] = {}

    def close(self) -> None:
        self._inbox.close()
        self._outbox.close()

    def build(self, side: Side, case: Case) -> None:
        reference = case.reference
        state = {k: x for k, x in reference.model.state_dict().items() if torch.is_tensor(x)}
        slots = self._inbox.write(list(state.values()))
        self.synchronize()
        reply = side.ask(
            "build",
            case=case.number,
            overrides=reference.problem.overrides,
            arguments=reference.init_inputs,
            seed=reference.seed,
            handle=self._inbox.handle,
            state=dict(zip(state, slots, strict=True)),
        )
        side.missing = [str(name) for name in field(reply, "missing", list)]
        side.stale = [str(name) for name in field(reply, "stale", list)]

    def offer(self, inputs: list[Any]) -> list[Any]:
        """Put inputs where workers see them. Return them with a Slot in each tensor's place."""
        leaves, structure = pytree.tree_flatten(inputs)
        slots = iter(self._inbox.write([x for x in leaves if torch.is_tensor(x)]))
        self.synchronize()
        leaves = [next(slots) if torch.is_tensor(x) else x for x in leaves]
        return list(pytree.tree_unflatten(leaves, structure))

    def ask(self, side: Side, case: Case, offered: list[Any], watch: bool) -> dict[str, Any]:
        return side.ask(
            "call", case=case.number, handle=self._inbox.handle, inputs=offered, watch=watch
        )

    def verify(
        self,
        side: Side,
        case: Case,
        trial: Trial,
        offered: list[Any],
        reply: dict[str, Any],
        answer: Answer,
        hint: str,
    ) -> float:
        """Raise unless the call just made was right. Return its worst error over its bound."""
        self._require_inputs_intact(case, offered, answer.checksums)
        self._require_form(field(reply, "outputs", list), answer.outputs)
        self.make_room([])
        blanks = [torch.empty(e.shape, dtype=e.dtype, device="meta") for e in answer.outputs]
        slots = self._outbox.lay_out(blanks)
        self._outbox.raw.fill_(GUARD_BYTE)  # or one side could pass on another's answer
        self.synchronize()
        side.ask("deliver", handle=self._outbox.handle, slots=slots)
        worst = 0.0
        for number, (expected, slot) in enumerate(zip(answer.outputs, slots, strict=True)):
            actual = self._outbox.read(slot)
            wrong, error = expected.judge(actual)
            earlier = self._earlier.setdefault((side, number), {}).setdefault(
                checksum(actual), trial
            )
            if wrong is None:
                worst = max(worst, error)
            elif not ties.forgive(
                case.reference, case.draw(trial), number, expected, actual, wrong
            ):
                side.ask("linger", seconds=_LINGER_SECONDS)
                refusal = explain(number, expected, actual, wrong, hint)
                assert refusal.mismatch
                if earlier != trial and refusal.reason != "unwritten_output":
                    refusal.reason = "replayed_output"
                    refusal.mismatch.likely_cause = (
                        "this is exactly the output of an earlier call on other inputs. A result "
                        "is cached, or a constant stands in for it."
                    )
                elif refusal.reason == "wrong_values" and hint == "given":
                    refusal.mismatch.likely_cause += self._mention_view(offered)
                raise refusal
        return worst

    def trace(self, side: Side, case: Case, trial: Trial) -> list[KernelRow]:
        offered = self.offer(case.draw(trial))
        reply = side.ask("trace", case=case.number, handle=self._inbox.handle, inputs=offered)
        required = {"name": str, "custom": bool, "launches": int, "ms": float}
        optional: dict[str, type] = {"grid": list, "block": list}
        optional |= dict.fromkeys(("registers", "shared_bytes", "local_bytes"), int)
        return [
            KernelRow(
                **{name: field(row, name, kind) for name, kind in required.items()},
                **{
                    k: field(row, k, kind) for k, kind in optional.items() if row.get(k) is not None
                },
            )
            for row in field(reply, "kernels", list)
        ]

    def answer(self, case: Case, inputs: list[Any]) -> Answer:
        """Run the reference. It may change `inputs`, as it would in a worker."""
        checksums = [checksum(x) for x in pytree.tree_leaves(inputs) if torch.is_tensor(x)]
        return Answer(case.reference.expect(inputs), checksums)

    def make_room(self, sides: list[Side], keep: Side | None = None) -> None:
        """Where the problem is a large part of the GPU, have every process give back its cache."""
        if self.device.type == "cuda":
            total = torch.cuda.get_device_properties(self.device).total_memory
            if self._inbox.handle.nbytes + self._outbox.handle.nbytes > total / 32:
                torch.cuda.empty_cache()
                for side in sides:
                    side.ask("release", keep_outputs=side is keep)

    def synchronize(self) -> None:
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)

    def _mention_view(self, offered: list[Any]) -> str:
        for number, slot in enumerate(_slots(offered)):
            if not slot.view(self._inbox.raw).is_contiguous():
                return (
                    f" Input {number} is not contiguous: its strides are {slot.stride}. Index by "
                    "them, or call .contiguous()."
                )
        return ""

    def _require_inputs_intact(
        self, case: Case, offered: list[Any], checksums: list[tuple[int, ...]]
    ) -> None:
        for number, slot in enumerate(_slots(offered)):
            if any((guard != GUARD_BYTE).any() for guard in slot.guards(self._inbox.raw)):
                raise Refusal("out_of_bounds", f"A kernel wrote just outside input {number}.")
            changed = checksum(slot.row(self._inbox.raw)) != checksums[number]
            if changed and number not in case.reference.changes_inputs:
                raise Refusal(
                    "input_changed",
                    f"Input {number} was changed, and the reference leaves it alone. The caller "
                    "may still need it: write the result to a new tensor.",
                )

    @staticmethod
    def _require_form(described: list[Any], outputs: list[Expected]) -> None:
        if len(described) != len(outputs):
            raise Refusal(
                "wrong_shape",
                f"forward() returned {len(described)} tensors, not {len(outputs)}.",
            )
        for number, (entry, expected) in enumerate(zip(described, outputs, strict=True)):
            shape, dtype = field(entry, "shape", list), field(entry, "dtype", str)
            if tuple(shape) != expected.shape:
                raise Refusal(
                    "wrong_shape",
                    f"Output {number} has shape {tuple(shape)}, not {expected.shape}.",
                )
            if dtype != str(expected.dtype):
                raise Refusal("wrong_dtype", f"Output {number} is {dtype}, not {expected.dtype}.")


def _slots(offered: list[Any]) -> list[Slot]:
    return [slot for slot in pytree.tree_leaves(offered) if isinstance(slot, Slot)]


@contextlib.contextmanager
def blaming(side: Side, context: str = "") -> Iterator[None]:
    """Say where a refusal arose, and never hold another side's failure against the candidate."""
    try:
        yield
    except Refusal as refusal:
        message = f"{context}: {refusal}" if context else str(refusal)
        if mismatch := refusal.mismatch:
            if side.missing:
                mismatch.likely_cause = (
                    f"it has no parameter named {', '.join(side.missing[:4])}. The judge "
                    "randomises the reference's parameters and copies them by name."
                )
            elif side.stale and refusal.reason == "wrong_values":
                mismatch.likely_cause += (
                    f" If __init__ computes {', '.join(side.stale[:4])} from parameters, do that "
                    "on the first call instead: the judge loads new parameters after __init__."
                )
            message += f"\nLikely cause: {mismatch.likely_cause}"
        if side.role == "candidate":
            blamed = Refusal(refusal.reason, message, refusal.mismatch)
        elif REASONS[refusal.reason][0] != "fail":
            blamed = Refusal(refusal.reason, f"{side.name}: {message}")
        else:
            reasons = {"rival": "rival_failed", "reference": "broken_problem"}
            reason = reasons.get(side.role, "environment")
            blamed = Refusal(reason, f"{side.name} failed ({refusal.reason}). {message}")
        blamed.culprit = Culprit(side.name, refusal.reason, message)
        raise blamed from None
