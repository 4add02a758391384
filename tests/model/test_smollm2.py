"""A real language model, through prefill and decode, with real kernels and the real judge."""

import pytest
import torch

from harness_min import check, kernels, model
from harness_min.backends import interpreter

transformers = pytest.importorskip("transformers")
pytestmark = pytest.mark.skipif(not interpreter.installed(), reason="Triton is not installed")


def prefill_and_decode(llama):
    prompt, cache = torch.tensor([[504, 3575, 282]]), transformers.DynamicCache(config=llama.config)
    return [llama(ids, past_key_values=cache).logits for ids in (prompt, prompt[:, :1])]


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_from_the_model_to_kernels_and_back(tmp_path, monkeypatch):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    llama = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.bfloat16)
    # On a CPU, a kernel for its 211 linear layers would take minutes.
    monkeypatch.setattr(kernels, "problems", lambda: ["rmsnorm", "rope_training", "softmax"])
    captured = model.capture(llama, run=prefill_and_decode, out=tmp_path)
    starts = {o.name: (o.start, o.calls) for o in captured.operators if o.start}
    assert starts == {
        "llama_rms_norm": ("rmsnorm/auto.py", 122),
        "apply_rotary_pos_emb": ("rope_training/auto.py", 60),
    }
    assert max(file.stat().st_size for file in tmp_path.glob("*/solution/model.py")) < 3000

    # The bug that only Hugging Face's transposed q and k can show.
    source = (kernels.ROOT / "rope_training/triton_1_strided.py").read_text()
    careless = source.replace("x.stride()[:3] for", "x.new_empty(x.shape).stride()[:3] for")
    (tmp_path / "careless.py").write_text(careless)
    verdict = check(tmp_path / "apply_rotary_pos_emb/solution/model.py", tmp_path / "careless.py")
    assert verdict.reason == "wrong_values" and len(verdict.trials) == 1

    swapped = model.apply(llama, tmp_path, run=prefill_and_decode)
    places = {o.workspace: len(o.sites) for o in swapped.outcomes if o.swapped}
    swapped.undo()
    assert places == {"llama_rms_norm": 61, "apply_rotary_pos_emb": 1}, swapped
    assert 0 < swapped.difference.error <= swapped.difference.bound <= 0.25
