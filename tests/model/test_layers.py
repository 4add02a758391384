"""Whole layers: calls that are given a cache, and the library's kernels for Llama-like models."""

import copy

import pytest
import torch
from torch import nn

from harness_min import Problem, kernels, loop, model
from harness_min.backends import interpreter
from harness_min.model import library
from tests.model.stand_ins import KERNEL, Trusting

needs_triton = pytest.mark.skipif(not interpreter.installed(), reason="Triton is not installed")
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


class Slots:
    def __init__(self):
        self.rows, self.length, self.scale = torch.zeros(9, 4), torch.tensor(2), 2.0


class Cache:
    def __init__(self):
        self.layers, self.frozen = [Slots(), Slots()], False


class Append(nn.Module):
    def __init__(self, number):
        super().__init__()
        self.number = number

    def forward(self, x, cache):
        slots = cache.layers[self.number]
        if not cache.frozen:
            slots.rows.index_copy_(
                0, torch.arange(1, device=x.device) + slots.length, x * slots.scale
            )
            slots.length.add_(1)
        return slots.rows.sum(0, keepdim=True)


class Stack(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = Append(0), Append(1)

    def forward(self, x, cache):
        return self.second(self.first(x, cache), cache)


APPEND = "[rows.index_copy_(0, n.view(1), x + x), n.add_(1), rows.sum(0)[None]][2]"


def test_a_kernel_writes_to_its_own_layer_of_a_cache_while_all_is_as_it_was(tmp_path, monkeypatch):
    monkeypatch.setattr(torch, "calls_of_kernels", calls := [], raising=False)
    net, x = Stack(), torch.randn(1, 4)
    model.capture(net, (x, Cache()), out=tmp_path, only=["append"])
    assert [path.name for path in tmp_path.iterdir()] == ["append"]
    smaller = Problem(tmp_path / "append/solution/model.py", {"layers_rows_dim0": 1}).module
    assert smaller.get_inputs()[2] == 0, "the length is an index, so it stays within the cache"
    source = KERNEL.format("x, rows, n", "append", APPEND)
    (tmp_path / "append/solution/model_new.py").write_text(source)
    assert loop.log(tmp_path / "append", judge=Trusting(device="cpu")).promoted
    model.apply(net, tmp_path, (x, Cache()))

    def kernel_calls(called, cache):
        theirs = copy.deepcopy(cache)
        calls.clear()
        for _ in range(2):
            torch.testing.assert_close(called(x, cache), Stack()(x, theirs))
        torch.testing.assert_close(*([vars(s) for s in c.layers] for c in (cache, theirs)))
        return len(calls)

    torch.compiler.reset()
    for called in (net, torch.compile(net, fullgraph=True, backend="aot_eager")):
        frozen, scaled = Cache(), Cache()
        frozen.frozen, scaled.layers[1].scale = True, 3.0
        assert [kernel_calls(called, cache) for cache in (Cache(), frozen, scaled)] == [4, 0, 2]


def test_a_compiled_call_does_not_check_what_was_traced_again(tmp_path, monkeypatch):
    monkeypatch.setattr(torch, "calls_of_kernels", calls := [], raising=False)
    net, x, guarded = Stack(), torch.randn(1, 4), []
    model.capture(net, (x, Cache()), out=tmp_path, only=["append"], use_library=False)
    source = KERNEL.format("x, rows, n", "append", APPEND)
    (tmp_path / "append/solution/model_new.py").write_text(source)
    loop.log(tmp_path / "append", judge=Trusting(device="cpu"))
    model.apply(net, tmp_path, (x, Cache()))

    def note(guards):
        guarded.extend(guard.name for guard in guards if "_routes[0]" in guard.name)
        return [True] * len(guards)

    torch.compiler.reset()
    calls.clear()
    torch.compile(net, fullgraph=True, backend="eager", options={"guard_filter_fn": note})(
        x, Cache()
    )
    assert len(calls) == 2 and 0 < len(set(guarded)) < 40, guarded


@pytest.mark.parametrize(
    ("change", "use", "why"),
    [
        (lambda c: None, lambda c: setattr(c, "frozen", not c.frozen), "sets frozen in its Cache"),
        (lambda c: None, lambda c: c.layers.append(Slots()), "sets layers in its Cache"),
        (lambda c: setattr(c, "seen", set()), lambda c: None, "is given a Cache"),
        (lambda c: c.layers.clear(), lambda c: None, "is given a Cache"),
        (lambda c: c.layers.append(c.layers[0]), lambda c: c.layers[2].rows + 1, "same tensor"),
    ],
)
def test_a_cache_that_a_kernel_could_not_keep_is_refused(change, use, why, tmp_path):
    class User(nn.Module):
        def forward(self, x, cache):
            use(cache)
            return x + 1

    change(cache := Cache())
    captured = model.capture(User(), (torch.ones(3), cache), out=tmp_path)
    assert not captured.operators and why in captured.left_out[0][2]


@pytest.mark.parametrize("device", DEVICES)
def test_a_cache_with_one_place_left_is_not_overfilled(device, tmp_path):
    with torch.device(device):
        x, cache = torch.ones(1, 4), Cache()
    for slots in cache.layers:
        slots.length.fill_(len(slots.rows) - 1)
    captured = model.capture(Stack(), (x, cache), out=tmp_path, only=[])
    assert {operator.name for operator in captured.operators} == {"stack", "append"}


def test_an_unknown_operator_is_named(tmp_path):
    with pytest.raises(model.ModelError, match=r"no operator 'apend'\. It has: stack, append"):
        model.capture(Stack(), (torch.ones(1, 4), Cache()), out=tmp_path, only=["apend"])


@needs_triton
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("family", "operator"),
    [("llama", "llama_decode"), ("qwen3", "llama_decode"), ("qwen2", "llama_training")],
)
def test_a_hugging_face_layer_starts_from_the_library(
    family, operator, device, tmp_path, monkeypatch
):
    """tests/kernels judges these kernels. Here `apply` sees whether they were matched rightly."""
    transformers = pytest.importorskip("transformers")
    monkeypatch.setattr(loop, "Judge", Trusting)
    monkeypatch.setattr(kernels, "problems", lambda: ["llama_decode", "llama_training"])
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "head_dim": 16}
    sizes |= {"num_attention_heads": 2, "num_key_value_heads": 1, "vocab_size": 50}
    config = transformers.AutoConfig.for_model(family, rms_norm_eps=0.01, **sizes)
    torch.manual_seed(0)
    net = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).to(device)
    for parameter in net.parameters():  # so that no two norms or biases can be taken for each other
        nn.init.normal_(parameter, std=0.2 if parameter.dim() == 2 else 1)
    ids = torch.randint(50, (1, 5), device=device)
    if operator == "llama_decode":
        cache = transformers.StaticCache(config=config, max_cache_len=12)
        with torch.no_grad():
            net(ids, None, None, cache)
        work = {"calls": [((ids[:, n : n + 1].clone(), None, None, cache), {}) for n in range(2)]}
    else:
        work = {"run": lambda net: net(ids, labels=ids, use_cache=False).loss, "backward": True}
    captured = model.capture(net, out=tmp_path, only=[f"{family}_decoder_layer"], **work)
    assert [o.start for o in captured.operators if o.workspace] == [f"{operator}/auto.py"]
    swapped = model.apply(net, tmp_path, **work)
    (outcome,) = swapped.outcomes
    assert outcome.swapped and len(outcome.sites) == 2 and swapped.difference.error > 0, swapped


@pytest.mark.gpu
@pytest.mark.parametrize("rung", ["auto.py", "triton_1_composed.py"])
def test_the_training_layer_stays_right_when_its_scores_pass_two_to_the_31(rung):
    """The judge's large values do this at a real model's widths, and at no small one's."""
    attend = kernels.load(f"llama_training/{rung}").attend
    q, k, v = (torch.rand(1, 2, 300, 64, device="cuda").add(1).bfloat16() for _ in "qkv")
    leaves = [x.requires_grad_() for x in (q * 2**24, k * 2**24, v)]
    out = attend(*leaves, True)
    assert ((out >= 1) & (out <= 2)).all(), "each output is a mean of some values"
    assert all(x.isfinite().all() for x in torch.autograd.grad(out, leaves, torch.ones_like(out)))


def test_inputs_are_matched_by_name_and_then_in_order():
    wanted = {"x": True, "cos": True, "up_weight": True, "up_bias": False, "scale": False}
    names = ["hidden", "mlp_up_weight", "tables", "scale"]
    assert list(library._bindings(names, wanted)) == [
        names,
        ["hidden", "tables", "mlp_up_weight", None, "scale"],
    ]
    assert list(library._bindings([*names, "more"], wanted)) == [[*names, "more"]]
