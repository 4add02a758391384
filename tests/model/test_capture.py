"""What `capture` makes of a model. No judge runs here: test_apply.py has the library's starts."""

import copy
import gc
import runpy
import weakref
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from harness_min import Problem, Verdict, kernels, loop, model
from harness_min.extract import extract
from harness_min.model import library, starts, workspaces


@pytest.fixture(autouse=True)
def no_library(monkeypatch):
    monkeypatch.setattr(library, "lookalikes", lambda *_: [])


def capture(module, *args, out, **options):
    """Capture, and prove that each problem stands for exactly the calls that it came from."""
    captured = model.capture(module, args or None, out=out, **options)
    homes = {o.name: o for o in captured.operators if o.workspace}
    for known in workspaces.read(Path(out), torch.device("cpu")):
        assert len(known.shapes) == homes[known.workspace.root.name].shapes
    before = sorted(Path(out).glob("*"))
    again = model.capture(module, args or None, out=out, **options)
    assert sorted(Path(out).glob("*")) == before
    assert {o.start for o in again.operators if o.workspace} <= {"an earlier capture"}
    return captured


def problem(out, name):
    return runpy.run_path(str(out / name / "solution/model.py"))


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *args):
        return self.function(*args)


class Norm(nn.Module):
    def __init__(self, eps):
        super().__init__()
        self.weight, self.eps = nn.Parameter(torch.ones(24)), eps

    def forward(self, x):
        return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + self.eps) * self.weight


def test_calls_are_grouped_by_what_they_compute(tmp_path):
    module = nn.Sequential(Norm(1e-5), nn.Linear(24, 24), Norm(1e-5), Norm(0.5), nn.Linear(24, 8))
    calls = [((torch.randn(2, n, 24),), {}) for n in (5, 1)]
    captured = capture(module, out=tmp_path, calls=calls)
    rows = {o.name: (o.calls, o.shapes) for o in captured.operators}
    assert rows == {"sequential": (2, 2), "norm": (4, 2), "norm_2": (2, 2), "linear": (4, 4)}
    assert [problem(tmp_path, n)["get_init_inputs"]() for n in ("norm", "norm_2")] == [
        [1e-5],
        [0.5],
    ]
    cases = [o.best_case for o in captured.operators]
    assert cases == sorted(cases, reverse=True) and cases[0] > 1.5
    assert not captured.measured and "Nothing was timed" in repr(captured)
    assert "sequential contains" in repr(captured)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.transpose(1, 2),
        lambda x: x[..., :5],
        lambda x: x[..., 3:],
        lambda x: x[..., ::2],
        lambda x: x[:1].expand(3, 4, 6, 8).permute(3, 0, 1, 2),
        lambda x: x.flatten(2).chunk(3, dim=-1)[1].unflatten(-1, (2, 8)).transpose(1, 2),
        lambda x: x.contiguous(memory_format=torch.channels_last),
    ],
)
def test_the_problem_has_the_real_strides(view, tmp_path):
    x = view(torch.randn(2, 4, 6, 8).bfloat16())
    capture(Apply(lambda x: x.exp() + 1), x, out=tmp_path)
    (drawn,) = problem(tmp_path, "apply")["get_inputs"]()
    assert (drawn.shape, drawn.stride(), drawn.dtype) == (x.shape, x.stride(), x.dtype)
    assert drawn.data_ptr() % 16 == x.data_ptr() % 16


def test_sizes_inside_follow_the_inputs(tmp_path):
    def turn(x):
        a, b = x[..., : x.shape[-1] // 2], x[..., x.shape[-1] // 2 :]
        return torch.cat([-b, a], -1).reshape(x.shape[0] * x.shape[1], -1) + torch.arange(
            x.shape[2]
        )

    capture(Apply(turn), out=tmp_path, calls=[((torch.randn(3, n, 16),), {}) for n in (5, 7)])
    x = torch.randn(2, 9, 10)
    assert torch.equal(problem(tmp_path, "apply")["Model"]()(x), turn(x))


def test_a_cache_write_keeps_its_effect_and_its_indices_stay_in_range(tmp_path):
    class Append(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("cache", torch.zeros(40, 8))

        def forward(self, rows, slots):
            self.cache.index_copy_(0, slots, rows * 2)

    module = Append()
    capture(module, torch.randn(3, 8), torch.tensor([4, 5, 6]), out=tmp_path)
    assert not module.cache.any(), "the model is left as it was"
    smaller = Problem(tmp_path / "append/solution/model.py", {"cache_dim0": 3}).module
    rows, slots, cache = smaller.get_inputs()
    assert sorted(slots.tolist()) == [0, 1, 2] and smaller.Model()(rows, slots, cache) is None
    assert torch.equal(cache[slots], rows * 2)


def test_values_are_like_the_real_ones(tmp_path):
    def loss(logits, mask, labels):
        return F.nll_loss((logits + mask).log_softmax(-1), labels)

    logits, mask = 300 + 2 * torch.randn(64, 50), torch.zeros(64, 50)
    mask[:, 40:], labels = torch.finfo().min, torch.randint(40, (64,))
    labels[:16] = -100
    capture(Apply(loss), logits, mask, labels, out=tmp_path)
    logits, mask, labels = problem(tmp_path, "apply")["get_inputs"]()
    assert abs(logits.mean() - 300) < 1 and 1.5 < logits.std() < 2.5
    assert mask.unique().tolist() == [torch.finfo().min, 0]
    assert labels.min() == -100 and labels.max() < 50


class Straight(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x.round())
    backward = staticmethod(lambda ctx, upstream: upstream)


class Remembers(nn.Module):
    def forward(self, x):
        self.last = x + 1
        return self.last


OUTSIDE = torch.ones(8)


def unseen(x):
    out = torch.zeros_like(x)
    with torch._C.DisableTorchFunction():  # as a kernel of the model's own would be
        out.copy_(x)
    return out


@pytest.mark.parametrize(
    ("module", "why"),
    [
        (Apply(lambda x: x * 2 if x.sum() > 0 else x * 3), "out of torch's sight, with __bool__"),
        (Apply(lambda x: x * x.max().item()), "with item"),
        (Apply(lambda x: x + OUTSIDE), "neither an argument nor its own"),
        (Apply(unseen), "work that torch does not see"),
        (Apply(Straight.apply), "a backward pass of its own"),
        (nn.Dropout(0.5), "random numbers"),
        (Remembers(), "sets its attribute last"),
        (nn.Flatten(0), "view of an input"),
        (nn.Sequential(*[nn.Tanh()] * 101), "more than 100 torch calls"),
    ],
)
def test_what_cannot_be_captured_is_listed_with_the_reason(module, why, tmp_path):
    x = torch.randn(4, 8, requires_grad=True)
    whole = Apply(lambda x: module(x).sum() * x)
    whole.part = module
    captured = model.capture(whole, (x,), out=tmp_path, backward=True)
    assert any(why in row[2] for row in captured.left_out if row[0] == type(module).__name__), (
        captured
    )


def test_a_training_step_asks_for_gradients_and_leaves_the_model_as_it_was(tmp_path):
    module = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Dropout(0.1))
    module[0].bias.requires_grad_(False)
    before = copy.deepcopy(module.state_dict())
    capture(module, torch.ones(2, 3, 8, 8), out=tmp_path, backward=True)
    assert [x.requires_grad for x in problem(tmp_path, "conv2d")["get_inputs"]()] == [
        False,
        True,
        False,
    ]
    assert "It changes running_mean and running_var" in " ".join(
        problem(tmp_path, "batch_norm2d")["__doc__"].split()
    )
    assert all(torch.equal(x, before[name]) for name, x in module.state_dict().items())
    assert all(p.grad is None and "forward" not in vars(m) for m in module for p in m.parameters())


def test_a_model_can_be_freed_after_capture_though_a_traced_function_was_kept(tmp_path):
    kept = []

    def keeps(x):
        kept.append(F.cross_entropy)  # as an import in the middle of a call does
        return x.sin()

    module = nn.Sequential(nn.Linear(8, 8), Apply(keeps))
    model.capture(module, (torch.ones(2, 8),), out=tmp_path, only=[])
    assert any(function is not F.cross_entropy for function in kept)
    weight = weakref.ref(module[0].weight)
    del module
    gc.collect()
    assert weight() is None
    logits, target = torch.randn(2, 8), torch.tensor([1, 5])
    assert all(function(logits, target) == F.cross_entropy(logits, target) for function in kept)


def test_autocast_is_part_of_the_problem(tmp_path):
    def run(module):
        with torch.autocast("cpu", torch.bfloat16):
            return module(torch.ones(4, 8))

    capture(nn.Linear(8, 8), out=tmp_path, run=run)
    found = problem(tmp_path, "linear")
    assert found["Model"]()(*found["get_inputs"]()).dtype == torch.bfloat16


def test_an_interrupted_capture_leaves_no_half_made_workspace(tmp_path, monkeypatch):
    def interrupt(*args, **kwargs):
        raise KeyboardInterrupt

    start = library.Start("rmsnorm/auto.py", kernels.ROOT / "rmsnorm/auto.py")
    monkeypatch.setattr(library, "lookalikes", lambda *_: [start])
    monkeypatch.setattr(loop, "log", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.capture(Norm(1e-5), (torch.randn(2, 24),), out=tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_start_that_is_refused_is_named_with_the_judges_reason(tmp_path, monkeypatch):
    class Choosy(loop.Judge):
        def run(self, *args, **kwargs):
            return Verdict("check", *next(verdicts), device="cpu"), ""

    verdicts = iter([("out_of_memory", "It is full."), ("wrong_values", "It is off."), ("ok", "")])
    file = kernels.ROOT / "rmsnorm/auto.py"
    found = [library.Start(name, file) for name in ("first.py", "second.py", "third.py")]
    monkeypatch.setattr(library, "lookalikes", lambda *_: found)
    monkeypatch.setattr(loop, "Judge", Choosy)
    norm, x, said = Norm(1e-5), (torch.randn(2, 24),), []
    captured = model.capture(norm, x, out=tmp_path / "a", progress=said.append)
    (operator,) = captured.to_dict()["operators"]
    assert operator["start"] == "third.py"
    assert [each["reason"] for each in operator["refused"]] == ["out_of_memory", "wrong_values"]
    line = "norm does not start from first.py (out_of_memory). It is full."
    assert line in said and line in repr(captured)
    (operator,) = model.capture(norm, x, out=tmp_path / "b", use_library=False).operators
    assert operator.workspace and not operator.start and not operator.refused


BUILDS = """
import pathlib, torch

class ModelNew(torch.nn.Module):
    def forward(self, x):
        x.register_hook(lambda _: pathlib.Path({!r}, str(len(x))).touch())
        return x * 2
"""
TWO_SHAPES = """
import torch
n = 3
timed_shapes = [{}, {"n": 5}]
Model = torch.nn.Identity
get_inputs = lambda: [torch.ones(n, requires_grad=True)]
get_init_inputs = lambda: []
"""


def test_starts_are_built_ahead_at_every_shape_and_a_broken_one_is_left_to_the_judge(tmp_path):
    (seen := tmp_path / "seen").mkdir()
    drafts = [starts.Draft(tmp_path / name, name, TWO_SHAPES) for name in "ab"]
    for draft, source in zip(drafts, ["1 / 0", BUILDS.format(str(seen))], strict=True):
        (file := draft.problem.with_name("start.py")).write_text(source)
        draft.likeliest = library.Start("start.py", file)
    starts.compile_side_by_side(drafts, torch.device("cpu"))
    assert sorted(path.name for path in seen.iterdir()) == ["3", "5"]


def test_another_model_in_the_same_folder_gets_workspaces_of_its_own(tmp_path):
    for eps in (1e-5, 1e-3):
        model.capture(Norm(eps), (torch.randn(2, 24),), out=tmp_path)
    assert [problem(tmp_path, n)["get_init_inputs"]() for n in ("norm", "norm_2")] == [
        [1e-5],
        [1e-3],
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "Give capture the model's inputs"),
        ({"args": (torch.ones(5),)}, "The model fails on these inputs: RuntimeError"),
        ({"args": (1,), "run": print}, "one way"),
        ({"calls": [torch.ones(2)]}, "is a pair"),
        ({"args": (torch.ones(24),), "functions": ["no.such"]}, "'no.such' is no function"),
        ({"args": (torch.ones(24),), "out": __file__}, "is no folder"),
    ],
)
def test_bad_arguments_are_named(arguments, message, tmp_path):
    with pytest.raises(model.ModelError, match=message):
        model.capture(Norm(0.1), **{"out": tmp_path} | arguments)
    assert not list(tmp_path.iterdir())


def test_a_vision_model_and_an_encoder(tmp_path):
    transformers = pytest.importorskip("transformers")
    vision = transformers.ResNetModel(
        transformers.ResNetConfig(embedding_size=8, hidden_sizes=[16], depths=[2])
    )
    names = {
        o.name
        for o in capture(
            vision.eval(), torch.randn(1, 3, 32, 32), out=tmp_path / "vision"
        ).operators
    }
    assert {"conv2d", "batch_norm2d", "res_net_conv_layer"} <= names
    sizes = {
        "hidden_size": 32,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "intermediate_size": 48,
    }
    encoder = transformers.BertModel(transformers.BertConfig(vocab_size=99, **sizes)).eval()
    ids, mask = torch.randint(99, (2, 7)), torch.tensor([[1] * 7, [1] * 4 + [0] * 3])
    names = {o.name for o in capture(encoder, ids, mask, out=tmp_path / "encoder").operators}
    assert {"layer_norm", "linear", "scaled_dot_product_attention", "bert_intermediate"} <= names


@pytest.mark.gpu
def test_extract_takes_a_captured_problem(tmp_path):
    """It has a constant, a strided input, and two timed shapes."""
    calls = [((torch.randn(24, n, 64, device="cuda").permute(2, 1, 0),), {}) for n in (50, 3)]
    model.capture(Norm(1e-5).cuda(), out=tmp_path, calls=calls)
    (record,) = extract(tmp_path / "norm/solution/model.py", tmp_path / "extracted").records
    assert record.reason in ("faster", "not_faster") and record.kernels, record.message
