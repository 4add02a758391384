"""Run a candidate on the CPU for its faults alone. Its values are the GPU's to judge."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch

from harness_min.judge import capacity, cases, dynamo, names
from harness_min.judge.cases import Case
from harness_min.judge.inputs import Draw, derive
from harness_min.judge.invoke import invoke
from harness_min.judge.next_door import SIZE_ADVICE
from harness_min.judge.outline import outline
from harness_min.judge.problem import Problem, construct
from harness_min.judge.reference import Reference
from harness_min.judge.script import Script
from harness_min.judge.sizes import Size, Sizes
from harness_min.judge.verdict import Refusal
from harness_min.judge.worker import parameters
from harness_min.judge.worker.faults import refusal_for

_CPU = torch.device("cpu")
_FAULTS = ("race", "out_of_bounds", "misaligned_access", "divergent_barrier", "uninitialized_read")
_SMALL = 2**19  # elements that take an emulator about as long as the GPU's trials take anyway
_BEARABLE = 2**22  # where the sizes allow no less: several seconds for each call
_MOST_SHAPES = 4  # of the timed ones, and of the odd ones: each may cost a build


@dataclass
class Finding:
    """A fault, or what kept the checks from running, or else neither."""

    reason: str = ""
    message: str = ""
    obstacle: str = ""


class Emulation:
    def run(
        self,
        source: Script,
        script: Script,
        overrides: dict[str, Any],
        seed: int,
        as_declared: bool,
    ) -> Finding:
        declared = Problem(script, overrides)
        small = _small(declared, source)
        if small is None:
            return Finding(obstacle="the problem's sizes do not shrink far enough")
        only_declared = as_declared or declared.fixed_shape
        resized = any(getattr(declared.module, k) != v for k, v in small.overrides.items())
        factory = source.model()
        for number, case in enumerate(_cases(small, source, seed, only_declared)):
            if (refusal := _try(factory, small, case, seed)) is None:
                continue
            sizes = ", ".join(f"{k}={v!r}" for k, v in (small.overrides | dict(case.sizes)).items())
            if refusal.reason not in _FAULTS:
                if number == 0:
                    return Finding(obstacle=str(refusal))
            elif only_declared and resized and refusal.reason != "race":
                return Finding(obstacle=f"it may need the declared size: it strays with {sizes}")
            else:
                message = (
                    f"The GPU's results were right, but the CPU's checks found a fault"
                    f"{f' with {sizes}' * bool(sizes)}. {refusal}"
                )
                if case.declared:
                    return Finding(refusal.reason, message)
                return Finding("wrong_at_other_size", f"{message}\n{SIZE_ADVICE}")
        return Finding()


def _small(problem: Problem, source: Script) -> Problem | None:
    """Prefer the size that the GPU ran, then the problem's cpu_shape, then one that is halved."""
    if _fits(problem, _SMALL):
        return problem
    if problem.cpu_shape:
        problem = problem.resized(problem.cpu_shape)
        if _fits(problem, _BEARABLE):
            return problem
    if (found := outline(problem)) is None:
        return None
    sizes = Sizes(problem, found)
    values, _ = capacity.shrink(sizes, _changeable(sizes, source), capacity.COMFORTABLE)
    problem = problem.resized(sizes.overrides(values))
    return problem if _fits(problem, _BEARABLE) else None


def _fits(problem: Problem, elements: int) -> bool:
    for call in (False, True):  # running the model is slow, and the inputs alone often decide
        found = outline(problem, call)
        if found is None or capacity.cost(found) > elements:
            return False
    return True


def _changeable(sizes: Sizes, source: Script) -> list[Size]:
    """Leave out a size that the candidate reads from its own file, which is not resized."""
    read = names.read_by_model(source.content).all
    return [size for size in sizes.free if not size.read_as & read]


def _cases(problem: Problem, source: Script, seed: int, only_declared: bool) -> Iterator[Case]:
    """Values seldom decide where a kernel goes, so there are few draws and several shapes."""
    plan = cases.plan(problem, seed)
    timed = problem.timed_shapes[:_MOST_SHAPES]
    yield from plan[:2]
    yield Case("backward", plan[0].draw, backward=True)  # if it has one, asked for or not
    for case in [*plan, *(cases.timed_shape(sizes, seed) for sizes in timed)]:
        if case.sizes and _fits(problem.resized(case.sizes), _BEARABLE):
            yield case
    if not only_declared and (found := outline(problem)):
        sizes = Sizes(problem, found)
        # One less, so that the last block is ragged: that is where a load lacks its mask.
        even = [
            size
            for size in _changeable(sizes, source)
            if size.value > max(capacity.STRUCTURAL, size.least) and size.value % 2 == 0
        ]
        for size in even[:_MOST_SHAPES]:
            odd = sizes.overrides({size: size.value - 1})
            yield Case("odd size", Draw("given", derive(seed, "odd")), odd, declared=False)


def _try(factory: Any, problem: Problem, case: Case, seed: int) -> Refusal | None:
    """Call the candidate once, and return what stopped it, if anything did."""
    try:
        reference = Reference(problem.resized(case.sizes), _CPU, seed, warn=lambda _: None)
        question = reference.draw(case)
        reference.native(question)  # or the case is none that a caller could pass
        model = construct(factory, reference.init_inputs, reference.seed, _CPU)
        if isinstance(model, torch.nn.Module):
            state = reference.model.state_dict()
            parameters.load(model, {k: x for k, x in state.items() if torch.is_tensor(x)})
        with dynamo.uncompiled():
            invoke(model, question.drawn)
    except Exception as error:
        return refusal_for(error, _CPU)
    return None
