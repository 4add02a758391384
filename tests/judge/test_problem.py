"""Problems: overrides, declarations, the inputs of trials, and whose fault a broken one is."""

import pytest
import torch

from harness_min import Problem, check
from harness_min.judge.inputs import KINDS, Draw

CPU = torch.device("cpu")


def problem_text(forward, inputs, extra="", init="pass"):
    return (
        f"import torch\n{extra}\nclass Model(torch.nn.Module):\n"
        f"    def __init__(self):\n        super().__init__()\n        {init}\n"
        f"    def forward(self, *xs):\n        x = xs[0]\n        return {forward}\n"
        f"def get_inputs():\n    return {inputs}\ndef get_init_inputs():\n    return []\n"
    )


def test_sizes_derived_from_an_override_follow_it(relu):
    assert Problem(relu, {"n": 5}).module.get_inputs()[0].shape == (4, 5)


def test_override_of_an_unknown_name_lists_the_sizes(relu):
    verdict = check(relu, torch.relu, overrides={"m": 5})
    assert verdict.reason == "usage"
    assert "no module-level m" in verdict.message and "n, shape" in verdict.message


def test_every_kind_keeps_structure_and_labels(write):
    inputs = "[torch.rand(8, 8).tril(), torch.rand(8, 8).softmax(1), (torch.rand(8) * 5).long()]"
    problem = Problem(write("p.py", problem_text("x", inputs)))
    given = Draw("given", 1).inputs(problem, CPU)
    for kind in list(KINDS)[1:]:
        triangle, probabilities, labels = Draw(kind, 1).inputs(problem, CPU)
        assert triangle.min() < 0 and not triangle.triu(1).any()
        torch.testing.assert_close(probabilities.sum(1), torch.ones(8))
        assert torch.equal(labels, given[2])


def test_declared_domain_is_kept_to(write):
    text = problem_text("x", "[torch.rand(999)]", "input_domain = {0: (0.5, 2)}")
    (x,) = Draw("large", 1).inputs(Problem(write("p.py", text)), CPU)
    assert x.min() >= 0.5 and x.max() <= 2 and len(x.unique()) > 900


def test_undeclared_domain_is_found(write):
    problem = write("p.py", problem_text("x.log()", "[torch.rand(99) + 0.1]"))
    verdict = check(problem, lambda x: x.abs().log(), allow_library=True)
    assert verdict.passed, verdict
    assert "large, made positive" in [trial.name for trial in verdict.trials]


def test_seed_repeats_a_run_and_leaves_the_callers_generator_alone(relu):
    state = torch.get_rng_state()
    first = check(relu, lambda x: x.abs(), allow_library=True)
    again = check(relu, lambda x: x.abs(), allow_library=True, seed=first.seed)
    other = check(relu, lambda x: x.abs(), allow_library=True)
    assert first.mismatch == again.mismatch != other.mismatch
    assert torch.equal(state, torch.get_rng_state())


def test_parameters_that_start_as_constants_cannot_be_ignored(write):
    text = problem_text(
        "self.norm(x)", "[torch.rand(4, 16)]", init="self.norm = torch.nn.LayerNorm(16)"
    )
    plain = lambda x: torch.nn.functional.layer_norm(x, (16,))  # noqa: E731
    verdict = check(write("p.py", text), plain, allow_library=True)
    assert verdict.status == "fail" and "no parameter named norm.weight" in verdict.message


def test_weak_problem_gets_a_warning(write, relu):
    problem = write("p.py", problem_text("x.softmax(1).sum(1)", "[torch.rand(4, 16)]"))
    assert "problem is weak" in " ".join(check(problem, problem, allow_library=True).warnings)
    assert not check(relu, relu, allow_library=True).warnings


def test_problem_may_allow_less_precision(write):
    half = lambda x: x.half().float().sin()  # noqa: E731
    inputs, domain = "[torch.rand(999)]", "input_domain = {0: (-1, 1)}\n"
    strict = write("strict.py", problem_text("x.sin()", inputs, domain))
    loose = write("loose.py", problem_text("x.sin()", inputs, domain + "precision = 'fp16'"))
    assert check(strict, half, allow_library=True).reason == "low_precision"
    assert check(loose, half, allow_library=True).passed


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("def broken(:", "SyntaxError"),
        ("import torch", "does not define Model"),
        ("raise SystemExit(0)", "does not load"),
        (problem_text("x @ x", "[torch.rand(2, 3)]"), "fails in Model.forward"),
        (problem_text("x", "torch.rand(2, 3)"), "must return a list"),
        (problem_text("None", "[torch.rand(2)]"), "returns no tensor"),
        (problem_text("x * torch.rand_like(x)", "[torch.rand(999)]"), "different outputs"),
        (problem_text("x", "[torch.rand(2)]", "precision = 'int4'"), "sets precision"),
        (problem_text("x", "[torch.rand(2)]", "extra_shapes = [{'m': 1}]"), "declares the shape"),
        (problem_text("x", "[torch.rand(2)]", "input_domain = {0: 1}"), "input_domain"),
    ],
)
def test_broken_problem_is_an_error(write, text, says):
    verdict = check(write("p.py", text), lambda x: x, allow_library=True)
    assert (verdict.status, verdict.reason) == ("error", "broken_problem")
    assert says in verdict.message


def test_reference_that_keeps_state_outside_its_model_is_an_error(write):
    text = problem_text("total.add_(x).clone()", "[torch.rand(9)]", "total = torch.zeros(9)")
    verdict = check(write("p.py", text), lambda x: x, allow_library=True)
    assert verdict.reason == "broken_problem" and "state outside the model" in verdict.message


def test_reference_that_rejects_signed_values_keeps_its_float64_answer(write):
    loss = "torch.nn.functional.binary_cross_entropy(x, xs[1], reduction='none')"
    problem = write("p.py", problem_text(loss, "[torch.rand(99), torch.rand(99)]"))
    verdict = check(problem, problem, allow_library=True)
    assert verdict.passed and "float64" not in " ".join(verdict.warnings)


def test_widening_a_bf16_result_does_not_loosen_its_bound(write):
    inputs = "[torch.rand(32, 32, dtype=torch.bfloat16)]"
    problem = write("p.py", problem_text("(x @ x).float()", inputs))
    assert check(problem, lambda x: x.float() @ x.float(), allow_library=True).passed
    assert not check(problem, lambda x: 1.06 * (x @ x).float(), allow_library=True).passed


def test_deep_network_with_batch_norms_still_depends_on_its_input(write):
    layer = "(torch.nn.Linear(16, 16), torch.nn.BatchNorm1d(16), torch.nn.ReLU())"
    init = f"self.net = torch.nn.Sequential(*[m for _ in range(24) for m in {layer}])"
    problem = write("p.py", problem_text("self.net(x)", "[torch.rand(64, 16)]", init=init))
    verdict = check(problem, problem, allow_library=True)
    assert verdict.passed and "weak" not in " ".join(verdict.warnings), verdict


def test_smooth_function_has_no_ties_to_forgive(write):
    """A bf16 rounding step in the input moves this output by several times its bound."""
    inputs = "[0.9 + 0.1 * torch.rand(1, dtype=torch.bfloat16)]"
    problem = write("p.py", problem_text("1 + 0.2 * x.float()", inputs))
    verdict = check(problem, lambda x: 1.0004 + 0.2 * x.float(), allow_library=True, seed=0)
    assert verdict.reason == "wrong_values" and len(verdict.trials) == 1
