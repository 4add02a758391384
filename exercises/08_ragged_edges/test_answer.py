import runpy
from contextlib import contextmanager
from pathlib import Path

import torch

from harness_min.backends import launches
from harness_min.course.old_cards import use_cpu_without_bf16
from harness_min.course.wording import tr

use_cpu_without_bf16()
checks = runpy.run_path(str(Path(__file__).parents[1] / "checks.py"))


def launched(model, *inputs):
    """For each launch of one call, where the storages of its tensors begin; and the result."""
    seen = []

    @contextmanager
    def note(name, tensors):
        seen.append({tensor.untyped_storage().data_ptr() for tensor in tensors})
        yield

    with launches.observe(note):
        return seen, model(*inputs)


def test_every_shape_is_right(answer):
    answer.judge()


def test_the_kernel_handles_the_edges_itself(answer):
    model = answer.module.ModelNew()
    x, w = (torch.randn(rows, 72, device=answer.device).bfloat16() for rows in (5, 40))
    seen, _ = launched(model, x, w)
    assert any({x.data_ptr(), w.data_ptr()} <= storages for storages in seen), tr(
        "No kernel was given x and w themselves. A padded copy is another trip through memory: "
        "use masks.",
        "没有哪个 kernel 直接拿到 x 和 w。填充后的副本要多读写一遍显存，请改用掩码。",
    )
    checks["require_only_kernels"](model, x, w)
