import runpy
from pathlib import Path

import torch

from harness_min.course.wording import tr

HERE = Path(__file__).parent
checks = runpy.run_path(str(HERE.parent / "checks.py"))
serial = runpy.run_path(str(HERE / "serial.py"))


def test_the_judge_passes_it(answer):
    answer.judge()


def test_the_kernel_does_all_the_arithmetic(answer):
    inputs = [100 * torch.randn(1000)]
    checks["require_no_help_from_torch"](answer.module.ModelNew(), *inputs)


def test_threads_share_the_work(answer):
    x = torch.randn(4096)  # on the CPU runner, so the count is the same with a GPU as without
    most = x.nbytes // 2  # even two threads that share the work write no more than this each
    alone = serial["bytes_written_alone"](answer.module.ModelNew(), x, most)
    assert alone <= most, tr(
        f"The values are right, but a single thread works through the {x.numel()} elements, one "
        "after another. A GPU is fast only when many threads share the work. Let each thread "
        "find its own element from blockIdx, blockDim and threadIdx, and launch enough blocks "
        "to cover them all.",
        f"结果是对的，但这 {x.numel()} 个元素是由单个线程逐个算完的。只有大量线程分担工作，"
        "GPU 才快得起来。请让每个线程根据 blockIdx、blockDim 和 threadIdx 找到自己的元素，"
        "并启动足够多的线程块来覆盖全部元素。",
    )
