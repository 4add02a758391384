"""The reference model, and the answers that it gives. This runs in the judge's process alone."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

import torch

from harness_min.backends import internals
from harness_min.backends.tensors import checksum, put_together, take_apart, tensors_in
from harness_min.judge.cases import Case
from harness_min.judge.compare import Expected, coarsest, precision_of
from harness_min.judge.inputs import Draw, derive, is_float
from harness_min.judge.invoke import DrawnCase, Effects, invoke
from harness_min.judge.problem import Problem, construct, seeded

_FEW_ELEMENTS = 64
_NUDGE = 2**-10


@dataclass
class Answer:
    """What a call must do in one case."""

    reference: "Reference"
    drawn: DrawnCase
    outputs: list[Expected]
    changed_inputs: set[int]  # positions among the tensor inputs

    @property
    def holds(self) -> bool:
        """Whether the reference itself is to be trusted on these inputs."""
        return all(output.finite and output.accurate for output in self.outputs)

    @property
    def bytes_moved(self) -> int:
        """Count the bytes of the inputs, the parameters and the outputs."""
        read = tensors_in([self.drawn.inputs, dict(self.reference.model.state_dict())])
        return sum(x.nbytes for x in read) + sum(x.native.nbytes for x in self.outputs)


class Reference:
    """The problem's model at one shape. It runs on copies, so a case can be used again."""

    def __init__(
        self, problem: Problem, device: torch.device, seed: int, warn: Callable[[str], None]
    ) -> None:
        self.problem, self.device, self.seed = problem, device, derive(seed, "model")
        self.init_inputs = problem.init_inputs(self.seed)
        self._warn = warn
        with problem.blame("fails while its model is set up"), torch.no_grad():
            self.model = construct(problem.module.Model, self.init_inputs, self.seed, device)
            with seeded(derive(seed, "parameters"), device):
                _randomise(self.model)
            self._settle_batch_norms()
        # The first of these that runs is kept. None is the problem as it stands.
        self._widenings: list[torch.dtype | None] = [torch.float64, torch.float32, None]
        self._widened: dict[torch.dtype, torch.nn.Module] = {}

    def draw(self, case: Case) -> DrawnCase:
        inputs = case.draw.inputs(self.problem, self.device)
        return DrawnCase(case.arrange(inputs) if case.arrange else inputs, self.device)

    def answer(self, case: DrawnCase) -> Answer:
        """Run twice: in float64 for the truth, and as written, to learn its own rounding error."""
        tensors = tensors_in(case.inputs)
        given = [precision_of(x.dtype) for x in tensors if is_float(x)]
        truths = self.truth(case).outputs
        scales = self._sensitivity(case, truths)
        if "fp64" not in given and any(x.numel() > _FEW_ELEMENTS for x in truths):
            truths = [_narrowed(x) for x in truths]
        effects = self.native(case)
        changed = {i for i, x in enumerate(effects.inputs) if checksum(x) != checksum(tensors[i])}
        if not (natives := effects.outputs):
            raise self.problem.broken("returns no tensor, so there is nothing to compare.")
        del effects
        if [x.shape for x in truths] != [x.shape for x in natives]:
            truths, scales = natives, [0.0] * len(natives)  # the shape depends on rounding
        expected, narrow = [], bool({"fp16", "bf16"} & set(given))
        for truth, native, scale in zip(truths, natives, scales, strict=True):
            allowed = [precision_of(native.dtype), self.problem.precision or "fp64"]
            # Widening the result does not make the arithmetic before it more exact.
            allowed += ["fp32"] * (truth.dtype != torch.float64 or "fp32" in given)
            expected.append(Expected(truth, native, coarsest(allowed), scale, narrow))
        return Answer(self, case, expected, changed)

    def native(self, case: DrawnCase) -> Effects:
        return self._run_widened(None, case, nudge=0.0, seed=0)

    def truth(self, case: DrawnCase, nudge: float = 0.0, seed: int = 0) -> Effects:
        """Run in high precision, with each input value moved by up to `nudge` of its size."""
        obstacle = ""
        for dtype in self._widenings:
            try:
                effects = self._run_widened(dtype, case, nudge, seed)
            except Exception as error:
                if dtype is None:
                    raise
                obstacle = obstacle or type(error).__name__
                continue
            if obstacle and self._widenings[0] == torch.float64:
                self._warn(
                    f"The reference does not run in float64 ({obstacle}), so its own rounding "
                    "error is not fully known."
                )
            self._widenings = self._widenings[self._widenings.index(dtype) :]
            break
        return effects

    def _run_widened(
        self, dtype: torch.dtype | None, case: DrawnCase, nudge: float, seed: int
    ) -> Effects:
        generator = torch.Generator(self.device).manual_seed(seed)

        def widen(x: torch.Tensor) -> torch.Tensor:
            x = x.to(dtype if dtype and x.is_floating_point() else x.dtype, copy=True)
            if nudge and x.is_floating_point():
                x.addcmul_(x, torch.empty_like(x).uniform_(-1, 1, generator=generator), value=nudge)
            return x

        rows, layout = take_apart(case.inputs)
        case = replace(case, inputs=put_together([widen(row) for row in rows], layout))
        if dtype is None:
            with self.problem.blame("fails in Model.forward"):
                return self._run(self.model, case)
        if dtype not in self._widened:
            self._widened = {dtype: copy.deepcopy(self.model).to(dtype)}
        with _default_dtype(dtype):
            return self._run(self._widened[dtype], case)

    def _settle_batch_norms(self) -> None:
        """Give batch norms the statistics of real activations. With made-up ones the signal fades
        layer by layer, until a deep network's output no longer depends on its input."""
        norms: dict[Any, Any] = {
            m: m.momentum for m in self.model.modules() if internals.is_batch_norm(m)
        }
        if not norms:
            return
        for norm in norms:
            norm.train().momentum = 1.0
        with suppress(ValueError):  # one value to a channel has no statistics
            self._run(self.model, self.draw(Case("", Draw("given", self.seed))))
        for norm, momentum in norms.items():
            norm.eval().momentum = momentum
            if norm.running_var is not None:  # a dead channel must not amplify rounding
                norm.running_var += norm.running_var.mean() / 10

    def _run(self, model: torch.nn.Module, case: DrawnCase) -> Effects:
        effects = invoke(model, case)
        for output in effects.outputs:
            if not isinstance(output, torch.Tensor) or output.is_complex() or output.is_sparse:
                raise TypeError("outputs must be real, dense tensors or numbers")
        return replace(effects, outputs=[output.to(self.device) for output in effects.outputs])

    def _sensitivity(self, case: DrawnCase, truths: list[torch.Tensor]) -> list[float]:
        """Find the scale of an output too small to have a typical size, such as one sum.

        A sum of a million signed terms can land near zero by chance, while its rounding error
        stays that of its terms. Nudging the inputs shows how large those are.
        """
        scales = [0.0] * len(truths)
        few = [i for i, x in enumerate(truths) if is_float(x) and 0 < x.numel() < _FEW_ELEMENTS]
        for seed in range(3 if few else 0):
            nudged = self.truth(case, _NUDGE, seed).outputs
            for i in few:
                if nudged[i].shape == truths[i].shape:
                    moved = (nudged[i] - truths[i]).abs().nan_to_num(0.0, 0.0, 0.0).mean().item()
                    scales[i] = max(scales[i], moved / _NUDGE)
        return scales


def _narrowed(x: torch.Tensor) -> torch.Tensor:
    """Halve the memory of a true answer. float32 is still far finer than any bound on it."""
    return x.float() if x.dtype == torch.float64 else x


def _randomise(model: torch.nn.Module) -> None:
    """Scatter what starts as a constant. A scale of 1 and a shift of 0 are easy to ignore."""
    statistics = [x for name, x in model.named_buffers() if "running_" in name]
    for x in [*model.parameters(), *statistics]:
        if is_float(x) and x.numel() and x.min() == x.max():
            if x.max() == 0:
                x.normal_(std=0.25)
            else:
                x.mul_(torch.empty_like(x).uniform_(0.5, 1.5))


@contextmanager
def _default_dtype(dtype: torch.dtype) -> Iterator[None]:
    before = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(before)
