# %% [markdown] tags=["en"]
# # GEMM, from naive to tensor cores
#
# A matrix product is three nested loops, and its kernel fits in ten lines. On an {{ gpu }}, that kernel multiplies two 4096 × 4096 matrices in {{ cores[0].ms | f(".0f") }} ms. NVIDIA's library, cuBLAS, takes {{ cores[-1].ms | f(".1f") }} ms for the same arithmetic, and {{ ampere[-1].ms | f(".2f") }} ms if the inputs may be bf16. **What does the library know that the loops do not?**
#
# Mostly two things, applied again and again: use each value many times once you have it, and ask for the next before you need it. We shall apply them until we have caught up. The operator is called **GEMM**, for general matrix multiplication, and a language model spends most of its arithmetic on it. The kernels are long, so we show the lines that matter, and put a number on each idea before we time it. That is also how to judge an agent's proposal before you pay for the experiment.

# %% [markdown] tags=["zh"]
# # GEMM：从朴素写法到 Tensor Core
#
# 矩阵乘法就是三重循环，写成 kernel 不过十行。在 {{ gpu }} 上，用它乘两个 4096 × 4096 的矩阵要 {{ cores[0].ms | f(".0f") }} ms。同样的运算，NVIDIA 的 cuBLAS 库只要 {{ cores[-1].ms | f(".1f") }} ms；输入允许用 bf16 的话，只要 {{ ampere[-1].ms | f(".2f") }} ms。**库究竟比三重循环多懂些什么？**
#
# 主要是两条，只是反复地用：一个数既然取来了，就多用几次；下一批数要提前去取。本章就靠这两条一路追上去。这个算子叫 **GEMM**（通用矩阵乘法），语言模型的绝大部分运算都花在它上面。这些 kernel 很长，所以我们只看关键的几行，并且每个想法都先估出一个数，再去计时。智能体提出优化方案时，你也可以这样先算一算，再决定值不值得做实验。

# %%
from harness_min.course.lab import Lab

lab = Lab("08_gemm")
lab

# %% [markdown] tags=["en"]
# ## The floor
#
# $C = AB$, where $A$ is $m \times k$ and $B$ is $k \times n$, takes $mnk$ multiply-adds, which we shall call **products**. Each is 2 FLOPs. An SM's ordinary arithmetic units, its **CUDA cores**, are fed by four schedulers, and each can start one instruction for one warp in a cycle. So an SM makes at best 4 × 32 products a cycle.[^cores]
#
# [^cores]: This chapter's predictions use Hopper's figures. An A100 or a T4 has half as many fp32 units in an SM. On another GPU the bars are yours, but expect the predictions to be further off. Sections that it cannot run are skipped.

# %% [markdown] tags=["zh"]
# ## 耗时下限
#
# 设 $A$ 是 $m \times k$，$B$ 是 $k \times n$，计算 $C = AB$ 需要 $mnk$ 次**乘加**，每次是 2 个 FLOP。SM 里的普通运算单元叫 **CUDA Core**，由四个调度器供给指令，每个调度器每周期能为一个 warp 发射一条。所以一个 SM 每周期至多完成 4 × 32 次乘加。[^cores]
#
# [^cores]: 本章的预测都按 Hopper 的参数计算。A100 和 T4 每个 SM 的 fp32 单元只有它的一半。在别的 GPU 上，横条仍是你的实测值，但预测会偏得多一些；那块卡跑不了的小节会被跳过。

# %%
import math
import re
import runpy
import subprocess
import textwrap
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import torch

import harness_min
from harness_min import cuda, kernels
from harness_min.course import listing
from harness_min.profile import profile


def describe_chip() -> dict:
    chip, roofs = torch.cuda.get_device_properties(lab.device), harness_min.roofs()
    return {
        "capability": 10 * chip.major + chip.minor,
        "sms": chip.multi_processor_count,
        "ghz": chip.clock_rate / 1e6,
        "copy_gbs": roofs.bandwidth_gbs,
        "tensor_tflops": roofs.tflops.get("bf16", roofs.tflops["fp16"]),  # cuBLAS's
    }


def cycles_ms(cycles: float) -> float:
    """The time of so many SM cycles, shared out among all the SMs."""
    return cycles / chip["sms"] / chip["ghz"] / 1e6


def bytes_ms(moved: float) -> float:
    return moved / chip["copy_gbs"] / 1e6


N = 4096
chip = lab.measure("chip", describe_chip)
floor = lab.note("floor", {"products": cycles_ms(N**3 / 128), "bytes": bytes_ms(3 * N * N * 4)})
print(f"the products need {floor['products']:.2f} ms, and A, B and C {floor['bytes']:.2f} ms")

# %% [markdown] tags=["en"]
# So, unlike the operators of the last two chapters, this one should be compute-bound. But the small figure assumes that each value is read once, and it is needed 4,096 times.
#
# ## On the CUDA cores: reuse
#
# The first ladder, `sgemm`, is in full fp32. Like all our kernels, its rungs are model-written. Rung 1 gives each element of C a thread, in blocks of 16 × 16.

# %% [markdown] tags=["zh"]
# 可见它和前两章的算子不同，理应是计算受限的。不过后一个数这么小，前提是每个值只读一次，而每个值实际上要用 4,096 次。
#
# ## CUDA Core 上的第一课：复用
#
# 先看 `sgemm` 的优化阶梯，它全程使用 fp32。和库里其他 kernel 一样，各级都由模型编写。第 1 级让一个线程算 C 的一个元素，线程块是 16 × 16。

# %%
listing.source("sgemm/cuda_1_naive.py")

# %% [markdown] tags=["en"]
# Every product needs two loads. The caches answer most of them, but even the nearest, L1, is the same hardware as shared memory, and makes one *pass* a cycle, as in [chapter 6](06_memory_bound.md). A warp here spans two rows of C, so it takes two passes for A and one for B. That is 3 cycles for work that the cores could do in a quarter of one: 12 times the floor.
#
# ### Tiles for the block
#
# The way out is geometry. A $T \times T$ **tile** of C needs only a strip of $T$ rows of A and a strip of $T$ columns of B. At each position along $k$, $2T$ values feed $T^2$ products.
#
# {{ figure("gemm_tiles", "The same idea at two levels. Left: a block walks along its two strips, a step at a time, and copies the dark pieces to shared memory. Right: a thread reads a short column and a short row from those, and multiplies every pair.") }}

# %% [markdown] tags=["zh"]
# 每次乘加都要读两个数。大部分读取会命中缓存，但就连最近的 L1，也和共享内存是同一块硬件，每周期只能完成一*拍*访问（见[第 6 章](06_memory_bound.md)）。这里一个 warp 横跨 C 的两行，读 A 要两拍，读 B 要一拍。运算单元四分之一个周期就能算完的活，要花 3 个周期：是下限的 12 倍。
#
# ### 线程块的分块
#
# 办法要从几何关系里找。C 的一个 $T \times T$ **分块**，只需要 A 的 $T$ 行和 B 的 $T$ 列这两个长条。沿 $k$ 每前进一格，$2T$ 个数就能供 $T^2$ 次乘加使用。
#
# {{ figure("gemm_tiles", "同一个想法用在两个层次上。左：线程块沿着两个长条一步一步走，每步把深色的小块搬进共享内存。右：线程从中读出一小列和一小行，两两相乘。") }}


# %%
def part(rung: str, first: str, last: str) -> listing.Listing:
    """A rung's lines, from the one that holds `first` to the next that holds `last`."""
    text = (kernels.ROOT / rung).read_text()
    found = re.search(rf"^[^\n]*{re.escape(first)}.*?{re.escape(last)}[^\n]*", text, re.M | re.S)
    shown = textwrap.dedent(re.sub(r"#pragma unroll.*\n", "", found[0]))
    return listing.Listing(shown, "python" if "triton" in rung else "cuda")


part("sgemm/cuda_2_shared.py", "float sum = 0.0f;", "= sum;")

# %% [markdown] tags=["en"]
# `load` gives zero beyond a matrix's edge, which adds nothing to a sum, so any size works. With $T = 32$, global loads all but vanish. Yet look at the inner loop: still two reads for each product, now from shared memory. Two passes in place of three should gain only 1.5x.
#
# ### Tiles for the thread
#
# Only registers are fast enough to feed the cores, so we tile again. In rung 3 a block makes 128 × 128, and each of its 256 threads keeps 8 × 8 running sums, its **accumulators**.

# %% [markdown] tags=["zh"]
# `load` 在矩阵之外返回 0，加上它不影响结果，所以任何尺寸都适用。取 $T = 32$，全局内存的读取几乎消失了。可是看看内层循环：每次乘加仍然要读两个数，只不过改从共享内存读。三拍变两拍，预计只能快 1.5 倍。
#
# ### 线程的分块
#
# 能喂饱运算单元的只有寄存器，所以再分一次块。第 3 级里，一个线程块算 128 × 128，它的 256 个线程各自保存 8 × 8 个部分和，称为**累加器**。

# %%
part("sgemm/cuda_3_registers.py", "for (int d = 0;", "__syncthreads();")

# %% [markdown] tags=["en"]
# Now 16 reads feed 64 products. Rung 4 stores A's piece transposed, so that a thread's values are adjacent, and reads them as four `float4`. The CPU runner can count all this without a GPU.

# %% [markdown] tags=["zh"]
# 现在读 16 次就够做 64 次乘加。第 4 级把 A 的小块转置存放，让一个线程要的数彼此相邻，于是四次 `float4` 就能读完。这些都可以让 CPU 运行器来数，不需要 GPU。

# %%
sgemm = [f"sgemm/{file.name}" for file in kernels.ladder("sgemm")]
a, b = torch.randn(128, 32), torch.randn(32, 128)
reads = []
for rung in sgemm[:4]:
    with cuda.model_memory() as report:
        assert torch.allclose(kernels.load(rung)(a, b), a @ b, atol=1e-4)
    requests = sum(site.requests for site in report.sites if site.kind == "load")
    reads.append(requests / (128 * 128 * 32 / 32))
    print(f"{rung:26} {reads[-1]:.2f} loads for each product (modelled)")
assert reads[1] > 2 and reads[2] < 0.3 and reads[3] < 0.07

# %% [markdown] tags=["en"]
# ### Ask early
#
# Registers now limit how many blocks an SM can hold. A block's accumulators take 256 × 64 = 16,384 of the SM's 65,536, so if they were all, four blocks would fit. But a thread also holds 16 operands, its addresses and the values that it is copying. We let the compiler use up to 128 registers a thread, with `__launch_bounds__(THREADS, 2)`, and 256 × 128 is half of the SM. So we can count on only two blocks.
#
# That leaves few warps to cover for each other, and each block stops dead at every step, while its next pieces come from L2 or beyond. Let us call that 500 cycles. Rung 5 asks for the next pieces *before* it multiplies the present ones, and keeps two copies in shared memory, one to read and one to fill. This is **double buffering**.

# %% [markdown] tags=["zh"]
# ### 提前去取
#
# 现在，一个 SM 能放几个线程块，取决于寄存器。SM 共有 65,536 个寄存器，一个线程块的累加器占 256 × 64 = 16,384 个，只算累加器的话能放四个线程块。但每个线程还要存 16 个操作数、各种地址，以及正在搬运的数据。我们用 `__launch_bounds__(THREADS, 2)` 允许编译器给每个线程至多分配 128 个寄存器，而 256 × 128 已是 SM 的一半。所以能保证的只有两个线程块。
#
# 这样一来，能互相掩盖等待的 warp 就不多了。而每个线程块每走一步都要停下来，等下一批数据从 L2 甚至更远的地方送来，姑且按 500 个周期算。第 5 级*先*发出下一批的读请求，再去乘手头这一批；共享内存里放两份，一份供读，一份供写。这就是**双缓冲**。

# %%
part("sgemm/cuda_5_double_buffer.py", "share.fetch<ALIGNED>(a, b, top, left, 0", "sum);\n  }")

# %% [markdown] tags=["en"]
# ### Predict, then measure
#
# Rungs 1 and 2 are limited by their passes. From rung 3 on the limit is the schedulers, since a load takes a turn just as a product does. We add the wait for rungs 3 and 4. In the charts, a bar is the measured speed and a diamond is our prediction; longer is better. Every bar comes from a kernel that the judge has just passed, timed in turn with cuBLAS.[^hindsight]
#
# [^hindsight]: The predictions are computed from counts and from the GPU's roofs, not from the rungs' times. But we chose what to count after tuning these kernels, so expect a first guess at a new kernel to be further off.

# %% [markdown] tags=["zh"]
# ### 先预测，再测量
#
# 第 1、2 级受限于拍数。从第 3 级起，瓶颈变成调度器，因为读指令和乘加指令一样，都要占用一次发射机会。第 3、4 级还要加上等待的时间。图中横条是实测速度，菱形是我们的预测，越长越好。每个横条对应的 kernel 都刚刚通过了评测器，并与 cuBLAS 交替测量。[^hindsight]
#
# [^hindsight]: 预测值由计数和 GPU 的性能上限算出，没有用到各级的实测时间。不过“该数哪些东西”是调完这些 kernel 之后才选定的，所以面对一个新 kernel，第一次估算通常会偏得更多。


# %%
def climb(name: str, problem: str, rungs: list, predicted: list[float], **sizes: int) -> list[dict]:
    """Judge and time some rungs in one run, and plot each beside its predicted milliseconds."""

    def on_gpu() -> list[dict]:
        # They are our own files, so they need no process of their own.
        first, *others = (runpy.run_path(str(kernels.ROOT / rung))["ModelNew"] for rung in rungs)
        verdict = harness_min.bench(problem, first, against=others, overrides=sizes)
        assert verdict.passed, verdict
        return [  # the rungs in order, then the reference, which calls cuBLAS
            {"ms": side.ms, "tflops": verdict.flops / side.ms / 1e9, "share": side.speedup}
            for side in verdict.sides
        ]

    sides = lab.measure(name, on_gpu)
    labels = [Path(rung).stem.split("_", 1)[1].replace("_", " ") for rung in rungs] + ["cuBLAS"]
    rates = [side["tflops"] for side in sides]
    guesses = [rates[0] * sides[0]["ms"] / ms for ms in predicted]
    _, axes = plt.subplots(figsize=(6, 1.3 + 0.42 * len(sides)), layout="constrained")
    axes.barh(labels, rates, color=["C0"] * len(rungs) + ["C5"], height=0.6)
    axes.plot(guesses, range(len(rungs)), "D", color="C1", label="predicted")
    shares = axes.secondary_yaxis("right", ylabel="measured / cuBLAS")
    shares.set_yticks(range(len(sides)), [f"{side['share']:.2f}" for side in sides])
    axes.set(xlabel="TFLOP/s", ylim=(len(sides) - 0.5, -0.5))
    axes.figure.suptitle(f"{problem}, {lab.source}", size=11)
    axes.figure.legend(loc="outside lower center")
    plt.show()
    return sides


WAIT = 500  # cycles, a guess
warp_products, steps = N**3 / 32, N**3 / (128 * 128 * 8)
predicted = [
    cycles_ms(3 * warp_products),
    cycles_ms(2 * warp_products),
    cycles_ms((1 + 16 / 64) / 4 * warp_products + WAIT * steps),
    cycles_ms((1 + 4 / 64) / 4 * warp_products + WAIT * steps),
    cycles_ms((1 + 4 / 64) / 4 * warp_products),
]
cores = climb("cores", "sgemm", sgemm[:5], lab.note("cores_predicted", predicted))
assert cores[4]["ms"] < cores[1]["ms"] / 2

# %% [markdown] tags=["en"]
# Shared memory, the famous step, gained {{ (cores[0].ms / cores[1].ms) | f(".1f") }}x, and registers {{ (cores[1].ms / cores[2].ms) | f(".1f") }}x. Wide reads and double buffering added {{ (cores[2].ms / cores[3].ms) | f(".2f") }}x and {{ (cores[3].ms / cores[4].ms) | f(".2f") }}x, which brings us to {{ cores[4].share | f(".2f") }} of cuBLAS's speed. But we predicted {{ cores_predicted[4] | f(".1f") }} ms for rung 5, and measured {{ cores[4].ms | f(".1f") }}. Something costs time that is not in the source.
#
# ## The last tenth: read the machine code
#
# What the GPU runs is called **SASS**, and a product in it looks like `FFMA R40, R176.reuse, R168, R40`: multiply two registers and add a third. Registers have banks too, one for the even numbers and one for the odd. An operand marked `reuse` is kept at hand for the next instruction. If two of the *others* are in the same bank, as `R168` and `R40` are, they must be read one after the other. Call that a **clash**.[^banks]
#
# Rung 5 is full of clashes, for a reason far from its loop. It stores its results as `float4`, which needs four adjacent registers, so the compiler lines the sums up just as it lines up B's values, even with even. Rung 6 adds zero to each result before the store.
#
# [^banks]: This is a working model, not a documented rule, and the measurement below is our test of it. [Chapter 10](10_compiler.md) has more on reading a compiler's output.

# %% [markdown] tags=["zh"]
# 名气最大的共享内存只带来 {{ (cores[0].ms / cores[1].ms) | f(".1f") }} 倍，寄存器分块则是 {{ (cores[1].ms / cores[2].ms) | f(".1f") }} 倍。向量读取和双缓冲又分别带来 {{ (cores[2].ms / cores[3].ms) | f(".2f") }} 倍和 {{ (cores[3].ms / cores[4].ms) | f(".2f") }} 倍，至此达到 cuBLAS 速度的 {{ cores[4].share | f(".2f") }} 倍。不过第 5 级我们预测的是 {{ cores_predicted[4] | f(".1f") }} ms，实测却是 {{ cores[4].ms | f(".1f") }} ms。有些开销在源码里是看不见的。
#
# ## 最后一成：去读机器码
#
# GPU 真正执行的指令叫 **SASS**，一次乘加长这样：`FFMA R40, R176.reuse, R168, R40`，即两个寄存器相乘，再加上第三个。寄存器也分 bank，偶数号一个，奇数号一个。标了 `reuse` 的操作数会留在手边，供下一条指令使用。*其余*的操作数里，如果有两个同属一个 bank，比如 `R168` 和 `R40`，就只能先后读取，下文称之为一次**寄存器冲突**。[^banks]
#
# 第 5 级里到处是这种冲突，起因却远在循环之外：结果是按 `float4` 写回的，需要四个连号的寄存器，于是编译器把累加器排得和 B 的值一模一样，偶数对偶数。第 6 级在写回之前给每个结果加了一个 0。
#
# [^banks]: 这只是一个经验模型，并非官方文档的规定，下面的测量就是对它的检验。怎样读编译器的输出，[第 10 章](10_compiler.md)还会细讲。

# %%
listing.changes(sgemm[4], sgemm[5])

# %% [markdown] tags=["en"]
# Three more rungs each trim something small.
#
# | Rung | Idea | What it saves |
# |---|---|---|
# | 7 | A warp's lanes take a compact patch of the tile: **warp tiling** | Lanes that want the same value share one read |
# | 8 | Operands leave shared memory one product early; a thread makes 128 results | The wait after each barrier |
# | 9 | Addresses are worked out once, then advanced | Integer instructions |
#
# To price them we count each main loop's instructions, and charge one more turn for a clash. As a control, we add rung 9 with its two innermost loops swapped, which should change nothing.

# %% [markdown] tags=["zh"]
# 后面还有三级，每级各省下一点。
#
# | 级 | 想法 | 省下什么 |
# |---|---|---|
# | 7 | 一个 warp 的各 lane 负责分块中紧凑的一片，即 **warp 分块** | 要同一个值的 lane 共用一次读取 |
# | 8 | 提前从共享内存读出下一次乘加的操作数；每个线程算 128 个结果 | 每道屏障之后的等待 |
# | 9 | 地址只算一次，之后递增 | 整数指令 |
#
# 估算的办法是数主循环里的指令，每次冲突再多记一次发射。另外加一个对照组：把第 9 级最内的两层循环对调，按理说这不该有任何影响。


# %%
def main_loop(file: Path) -> dict[str, int]:
    """Count the instructions of the SASS loop that has the most products."""
    from triton import knobs  # Triton brings NVIDIA's disassembler

    from harness_min.backends import driver, nvrtc

    source, arch = runpy.run_path(str(file))["lib"]._source, driver.architecture(lab.device.index)
    Path("rung.cubin").write_bytes(nvrtc.build(source, arch, ["sgemm<true>"]).cubin)
    tool = Path(knobs.nvidia.cuobjdump.path)
    command = [tool, "-sass", "rung.cubin"]
    sass = subprocess.check_output(command, env={"PATH": tool.parent}, stderr=subprocess.STDOUT)
    code = re.findall(r"/\*[0-9a-f]{4}\*/\s+(.*?) ?;", sass.decode())  # 16 bytes each
    jumps = [(at, re.search(r"BRA.* 0x(\w+)", line)) for at, line in enumerate(code)]
    loops = [code[int(to[1], 16) // 16 : at + 1] for at, to in jumps if to]
    loop = max(loops, key=lambda lines: " ".join(lines).count("FFMA"))
    products, kept, clashes = [line for line in loop if line.startswith("FFMA")], {}, 0
    for line in products:
        banks = []
        for slot, (number, reuse) in enumerate(re.findall(r", R(\d+)(\.reuse)?", line)):
            bank = int(number) % 2
            if kept.get((slot, bank)) != number:
                banks.append(bank)
            kept[slot, bank] = number if reuse else None
        clashes += len(banks) > len(set(banks))
    return {"products": len(products), "others": len(loop) - len(products), "clashes": clashes}


text = (kernels.ROOT / sgemm[8]).read_text()
for old, new in {
    "int j = 0; j < COLS; ++j": "int i = 0; i < ROWS; ++i",
    "s < ROWS": "s < COLS",
    "i = j % 2 ? ROWS": "j = i % 2 ? COLS",
}.items():
    assert text.count(old) == 1
    text = text.replace(old, new)
(swapped := Path("cuda_9_loops_swapped.py").resolve()).write_text(text)

files = [kernels.ROOT / rung for rung in sgemm[4:]] + [swapped]
loops = lab.measure("loops", lambda: [main_loop(file) for file in files])
for file, loop in zip(files, loops, strict=True):
    others, clashes = (100 * loop[key] / loop["products"] for key in ("others", "clashes"))
    print(f"{file.stem:22} per 100 products: {others:.0f} others, {clashes:2.0f} clashes")
predicted = [floor["products"] * sum(loop.values()) / loop["products"] for loop in loops]
tenth = climb("tenth", "sgemm", files, lab.note("tenth_predicted", predicted))

# %% [markdown] tags=["en"]
# Adding zero gained {{ (tenth[0].ms / tenth[1].ms - 1) | f(".0%") }} where we predicted {{ (tenth_predicted[0] / tenth_predicted[1] - 1) | f(".0%") }}. So clashes matter, but cost much less than a whole turn each. Rungs 7, 8 and 9 gained {{ (tenth[1].ms / tenth[2].ms - 1) | f(".0%") }}, {{ (tenth[2].ms / tenth[3].ms - 1) | f(".0%") }} and {{ (tenth[3].ms / tenth[4].ms - 1) | f(".0%") }}, and we stand at {{ tenth[4].share | f(".2f") }} of cuBLAS.
#
# Now look at the control: {{ tenth[5].share | f(".2f") }}. A change with no idea in it costs more than any of the last four ideas gained, because it makes the compiler assign registers and order instructions afresh. These rungs are the best of more than a hundred variants, timed on this model of GPU with this compiler, and another compiler may rank them differently.[^compiler] Near the roof, arithmetic says what to try and a [sweep](../guide/harness.md#sweeps) picks the winner. That is good work for an agent, as long as you do not believe its story of *why* a 3% gain came.
#
# [^compiler]: They were chosen with NVRTC 13.0. Built with 13.2 and timed on the same H200, rung 8 fell behind rung 7, and rung 9 only drew level with it.
#
# ## Tensor cores
#
# To go further we need other hardware. A **tensor core** multiplies small matrices: in one `mma.sync` instruction a warp does 16 × 8 × 16 products, with bf16 inputs and fp32 accumulators. How fast would that be if it never waited for data? We time a loop that loads nothing.

# %% [markdown] tags=["zh"]
# 加一个 0 带来 {{ (tenth[0].ms / tenth[1].ms - 1) | f(".0%") }} 的提升，而我们预测的是 {{ (tenth_predicted[0] / tenth_predicted[1] - 1) | f(".0%") }}。可见冲突确有代价，但远不到每次多占一个发射周期。第 7、8、9 级分别提升 {{ (tenth[1].ms / tenth[2].ms - 1) | f(".0%") }}、{{ (tenth[2].ms / tenth[3].ms - 1) | f(".0%") }} 和 {{ (tenth[3].ms / tenth[4].ms - 1) | f(".0%") }}，最终达到 cuBLAS 的 {{ tenth[4].share | f(".2f") }} 倍。
#
# 再看对照组：{{ tenth[5].share | f(".2f") }}。只是把两层循环对调了一下，损失竟比最后四项优化中任何一项的收益都大，因为编译器会因此重新分配寄存器、重新排列指令。这几级是在这个型号的 GPU 上、用这个版本的编译器，从一百多个变体里挑出来的；换个编译器，名次就可能不同。[^compiler]接近上限时，估算只负责指出该试什么，胜负要靠[参数扫描](../guide/harness.md#参数扫描)来定。这种活很适合交给智能体，只是它对“*为什么*快了 3%”的解释，不必当真。
#
# [^compiler]: 挑选时用的是 NVRTC 13.0。改用 13.2 编译、在同一块 H200 上计时，第 8 级落到了第 7 级之后，第 9 级也只是与它持平。
#
# ## Tensor Core
#
# 想再快，就得换硬件。**Tensor Core** 专做小矩阵的乘法：一个 warp 用一条 `mma.sync` 指令就能完成 16 × 8 × 16 次乘加，输入是 bf16，累加器是 fp32。假如永远不用等数据，它能有多快？我们给一个什么都不读的循环计时。


# %%
def time_mma_alone() -> float:
    """The milliseconds for as many mma.sync instructions as our product needs."""
    lib = cuda.compile("""
    __global__ void spin(float* out, unsigned x, int rounds) {
      float sum[8][4] = {};
      for (int round = 0; round < rounds; ++round) {
        for (auto& s : sum) {
          asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
                       "{%0, %1, %2, %3}, {%4, %4, %4, %4}, {%4, %4}, {%0, %1, %2, %3};"
                       : "+f"(s[0]), "+f"(s[1]), "+f"(s[2]), "+f"(s[3]) : "r"(x));
        }
      }
      for (auto& s : sum) if (s[0] < 0) *out = s[0];  // never, but the compiler cannot know
    }
    """)
    blocks, rounds, ones = 4 * chip["sms"], 2048, 0x3F803F80
    out = torch.empty(1, device=lab.device)
    ms = lab.time(partial(lib.spin[blocks, 128], out, ones, rounds))
    return ms * N**3 / (blocks * 4 * rounds * 8 * 16 * 8 * 16)


tensor_cores = chip["capability"] >= 80
cublas_ms = lab.note("cublas_ms", 2 * N**3 / chip["tensor_tflops"] / 1e9)
mma_ms = lab.measure("mma_ms", time_mma_alone) if tensor_cores else math.nan
print(f"mma.sync alone {mma_ms:.3f} ms; all of cuBLAS {cublas_ms:.3f} ms")

# %% [markdown] tags=["en"]
# That is {{ (floor.products / mma_ms) | f(".0f") }} times the CUDA cores' peak, while the data has only halved in size, so feeding the cores is harder than ever. Notice too that cuBLAS finishes the whole job sooner than our bare loop. On this GPU it has a better instruction, and we shall come to that.
#
# The `gemm` ladder repeats our steps, with a *warp* in the thread's place. Its rung 1 uses **WMMA**, a C++ interface to tensor cores, in which a **fragment** is a 16 × 16 matrix spread over a warp's registers. Each warp makes one fragment of C, so it loads two for every multiplication: the mistake of our old rung 2. Rung 2 gives a warp 64 × 64, so that 8 fragments feed 16 multiplications, and copies 16 bytes at a time.

# %% [markdown] tags=["zh"]
# 这是 CUDA Core 峰值的 {{ (floor.products / mma_ms) | f(".0f") }} 倍，数据量却只减了一半，要喂饱它比以前更难。还请注意，cuBLAS 干完全部的活，竟比我们这个空转的循环还快。在这块 GPU 上它有更好的指令可用，后面会讲到。
#
# `gemm` 阶梯把前面的步骤重走一遍，只是主角从线程换成了 *warp*。第 1 级使用 Tensor Core 的 C++ 接口 **WMMA**，其中的 **fragment** 是一个分散在 warp 各寄存器里的 16 × 16 矩阵。每个 warp 只算 C 的一个 fragment，每乘一次就要读两个，正是先前第 2 级的毛病。这里的第 2 级让一个 warp 算 64 × 64，读 8 个 fragment 可以乘 16 次，搬运也改成每次 16 字节。

# %%
part("gemm/cuda_2_warp_tiles.py", "void multiply(", "\n}")

# %% [markdown] tags=["en"]
# WMMA hides which lane holds which element, so results must leave by way of shared memory. Rung 3 uses the instructions beneath it, `ldmatrix` to read fragments and `mma.sync` to multiply, and stores from registers. Its main loop does the same work, so we predict no gain.
#
# Here is what WMMA hid. Each cell shows the lane that holds it. In C a lane has two neighbours from each of two rows, which is why rung 3 stores its results in pairs.
#
# {{ widget("fragments") }}
#
# ### A ring of stages
#
# A step now takes about as long as the wait for its data. Rung 4 uses `cp.async`, which copies from global to shared memory in the background, without passing through registers. That makes it cheap to ask several steps ahead. The buffers are called **stages**, and the arrangement a **pipeline**.
#
# {{ figure("gemm_pipeline", "A load takes as long in both. With three stages, two loads are always on their way, and a stage is refilled as soon as its step has been multiplied.") }}

# %% [markdown] tags=["zh"]
# WMMA 不告诉你哪个 lane 持有哪个元素，所以结果得绕道共享内存才能写出。第 3 级直接使用底层指令：`ldmatrix` 读 fragment，`mma.sync` 做乘法，结果从寄存器直接写回。主循环的工作量没变，所以我们预测没有收益。
#
# 下图就是 WMMA 藏起来的东西：每个格子里的数字，是持有该元素的 lane。在 C 里，一个 lane 在两行中各持有两个相邻元素，所以第 3 级成对地写出结果。
#
# {{ widget("fragments") }}
#
# ### 多个 stage 组成的环形缓冲
#
# 现在算一步的时间，和等这一步的数据差不多长。第 4 级用上 `cp.async`，它在后台把数据从全局内存拷到共享内存，不经过寄存器，因此提前好几步去取也不费什么。每个缓冲区称为一个 **stage**，整套安排就是**流水线**。
#
# {{ figure("gemm_pipeline", "上下两图中，一次读取的耗时相同。有三个 stage 时，始终有两次读取在路上；某一步刚算完，它的缓冲区就开始重新装填。") }}

# %%
part("gemm/cuda_4_async.py", "float sum[4][8][4] = {};", "sum);\n  }")

# %% [markdown] tags=["en"]
# ### A swizzle
#
# `ldmatrix` reads a 16-byte chunk from each of eight rows, which is chapter 6's column of a tile all over again. The 32 banks span 128 bytes, so think of them as eight groups, each one chunk wide. A row of A's piece is 32 bf16 values: 64 bytes, or four chunks. Eight such rows would start in groups 0, 4, 0, 4 and so on, and the read would take four passes. So far we have padded each row with one more chunk, which makes 64 + 16 = 80 bytes. The rows then start in groups 0, 5, 2, 7, 4, 1, 6 and 3, and one pass serves them all.
#
# But padding takes room, and it moves the conflict to the *copies*. Eight lanes write two whole rows, one to groups 0 to 3 and the next to groups 5, 6, 7 and 0. Group 0 is wanted twice, so the copy takes two passes in place of one.
#
# A **swizzle** leaves the rows their length, and stores chunk $c$ of row $r$ at place $c \oplus (r \bmod 8)$, where $\oplus$ is XOR. Rung 5 spends the room on steps twice as deep.
#
# {{ figure("gemm_swizzle", "Eight rows of 128 bytes, with each chunk's number. Reading chunk 2 of every row, or any one whole row, now touches every bank once.") }}
#
# Try the three layouts on both kinds of read. Two chunks in one column of the picture share their banks, and must take turns. Padding and the swizzle both cure that, but only the swizzle takes no more room.
#
# {{ widget("swizzle") }}
#
# Rung 6 changes which block takes which tile. We predict nothing from it here, and shall see later where it pays.
#
# ### Predict, then measure
#
# Take 128 × 128 × 32 products as the unit. Its 16 KiB of operands are 128 passes to load and 128 to store, and two warps read each value, which is 256 more. `cp.async` saves the load. Rung 1 pays far more, with its small tiles, 2-byte copies and unpadded rows. A warp reads its fragments and *then* multiplies, with few other warps to fill the gap, so we add the passes to the time of `mma.sync`.

# %% [markdown] tags=["zh"]
# ### Swizzle
#
# `ldmatrix` 从八行里各读一个 16 字节的小段，这又是第 6 章那种沿列访问。32 个 bank 合起来宽 128 字节，可以看成八组，每组正好放一段。A 的小块每行有 32 个 bf16，即 64 字节，也就是四段。八行紧挨着放，行首会依次落在第 0、4、0、4……组，读一次要四拍。前几级的对策是每行多填充一段，行长变成 64 + 16 = 80 字节。这样行首依次落在第 0、5、2、7、4、1、6、3 组，一拍就能读完。
#
# 可填充既占地方，又只是把冲突挪到了*拷贝*上。八个 lane 一次写两整行，一行落在第 0 到 3 组，下一行落在第 5、6、7、0 组。第 0 组撞上了，原本一拍的事现在要两拍。
#
# **Swizzle** 不改变行长，而是把第 $r$ 行的第 $c$ 段存到第 $c \oplus (r \bmod 8)$ 个位置，$\oplus$ 表示异或。第 5 级用省下的空间，把每一步的深度加倍。
#
# {{ figure("gemm_swizzle", "八行，每行 128 字节，格子里是小段的编号。现在无论是读各行的第 2 段，还是读某一整行，每个 bank 都恰好访问一次。") }}
#
# 用两种读法分别试试这三种布局。图中落在同一列的两小段共用 bank，只能先后读取。填充和 swizzle 都能消除冲突，但只有 swizzle 不多占空间。
#
# {{ widget("swizzle") }}
#
# 第 6 级改的是线程块与分块的对应关系。我们预测它在这里没有收益，至于它在哪里有用，稍后再看。
#
# ### 先预测，再测量
#
# 以 128 × 128 × 32 次乘加为一个单位。操作数共 16 KiB，读进来 128 拍，写入共享内存 128 拍；每个值有两个 warp 要读，再加 256 拍。`cp.async` 省掉的是读进来的那一份。第 1 级分块小、每次只搬 2 字节、行又没有填充，开销要大得多。warp 是*先*读 fragment *再*做乘法，又没有多少别的 warp 来填空档，所以我们把拍数和 `mma.sync` 的时间相加。

# %%
gemm = [f"gemm/{file.name}" for file in kernels.ladder("gemm") if "cuda" in file.name]
units = N**3 / (128 * 128 * 32)
cycles = [
    16 * (64 + 64 + 4 * 64),  # 16 small tiles, read with 4-way conflicts; many blocks hide the wait
    128 + 128 + 256 + WAIT,
    128 + 128 + 256 + WAIT,
    128 + 64 + 256,  # A's half of the copies takes two passes
    128 + 256,
    128 + 256,
]
if tensor_cores:
    ampere = climb("ampere", "gemm", gemm[:6], [mma_ms + cycles_ms(units * c) for c in cycles])
    assert ampere[4]["ms"] < ampere[0]["ms"]

# %% [markdown] tags=["en"]
# Rung 1 has tensor cores, and at {{ ampere[0].ms | f(".1f") }} ms it is slower than our best kernel without them. Finding `mma` in an agent's kernel proves nothing about its speed. Reuse gained {{ (ampere[0].ms / ampere[1].ms) | f(".1f") }}x, the pipeline {{ (ampere[2].ms / ampere[3].ms) | f(".2f") }}x and the swizzle {{ (ampere[3].ms / ampere[4].ms) | f(".2f") }}x. Rung 3 gained {{ (ampere[1].ms / ampere[2].ms) | f(".2f") }}x that we did not foresee, since our count leaves out the way that results are stored, and whatever WMMA adds to the two instructions.
#
# These six rungs run on any GPU from Ampere, the A100's generation, onwards. Here they end at {{ ampere[5].share | f(".2f") }} of cuBLAS, and our bare loop puts the ceiling for `mma.sync` at about {{ (cublas_ms / mma_ms) | f(".2f") }}.
#
# ## Hopper: the warps step aside
#
# Hopper, the generation of the H100 and H200, hands both jobs to units that work in the background. **TMA**, the tensor memory accelerator, copies a whole tile at one thread's request: it computes the addresses, swizzles, and fills in zeros beyond an edge. **`wgmma`** multiplies for a **warpgroup** of four warps. It reads B straight from shared memory, and A either from there or from registers; the sums stay in registers. Here we leave both operands in shared memory, so the warps load neither. ([Chapter 9](09_attention.md) takes the other choice, for an A that it has just computed.) What is left for the kernel is to say who waits for whom.
#
# | Rung | Idea | What we expect |
# |---|---|---|
# | 7 | TMA fetches the tiles | The copies' 128 passes leave the warps' time |
# | 8 | `wgmma`, on tiles of 128 × 256 | The main loop runs at cuBLAS's rate |
# | 9 | **Warp specialisation**: one warp only fetches, and eight only multiply | Nothing yet: the fetches were already hidden |
# | 10 | A **persistent** kernel: each block takes tile after tile | The next tile's first fetch is hidden |
# | 11 | **Multicast**: two blocks, a **cluster**, share each fetch of B | A third fewer reads of L2, but nothing waits for those |
# | 12 | TMA stores the results | The next tile starts while this one is written |
# | 13 | Results wait in spare registers, and leave during the next tile; no cluster | Rung 12 has room for half a tile, and waits for the other half |
#
# Rung 9 shows the pattern. Each stage has two barriers: the fetcher waits until it is `empty`, and the others until it is `full`.

# %% [markdown] tags=["zh"]
# 第 1 级用上了 Tensor Core，却要 {{ ampere[0].ms | f(".1f") }} ms，比我们不用它的最好成绩还慢。所以在智能体的 kernel 里看到 `mma`，并不说明它快。复用带来 {{ (ampere[0].ms / ampere[1].ms) | f(".1f") }} 倍，流水线 {{ (ampere[2].ms / ampere[3].ms) | f(".2f") }} 倍，swizzle {{ (ampere[3].ms / ampere[4].ms) | f(".2f") }} 倍。第 3 级的 {{ (ampere[1].ms / ampere[2].ms) | f(".2f") }} 倍出乎预料：结果怎样写回，以及 WMMA 在那两条指令之外还做了什么，我们都没有计入。
#
# 这六级在 Ampere（A100 那一代）及以后的 GPU 上都能运行。在这里它们止步于 cuBLAS 的 {{ ampere[5].share | f(".2f") }} 倍；按那个空转的循环估计，`mma.sync` 的上限也只有大约 {{ (cublas_ms / mma_ms) | f(".2f") }}。
#
# ## Hopper：warp 退居幕后
#
# Hopper（H100、H200 这一代）把搬运和计算都交给了在后台工作的硬件单元。**TMA**（张量内存加速器）只需一个线程发出请求，就能拷贝整个分块：算地址、做 swizzle、越界补零，全由它包办。**`wgmma`** 由四个 warp 组成的 **warpgroup** 发起，B 直接从共享内存读取，A 可以来自共享内存，也可以来自寄存器；累加器仍在寄存器里。本章把两个操作数都留在共享内存，warp 就不必再去读它们。（[第 9 章](09_attention.md)的 A 是刚算出来的，所以改从寄存器读。）留给 kernel 的事情，就是安排谁等谁。
#
# | 级 | 想法 | 预期 |
# |---|---|---|
# | 7 | 用 TMA 取分块 | 拷贝的 128 拍不再占用 warp 的时间 |
# | 8 | 用 `wgmma`，分块为 128 × 256 | 主循环达到 cuBLAS 的速度 |
# | 9 | **warp 特化**：一个 warp 只管取数，八个只管计算 | 暂时没有收益：取数本来就被掩盖了 |
# | 10 | **持久化** kernel：每个线程块接连处理多个分块 | 下一个分块的首次取数被掩盖 |
# | 11 | **多播**：两个线程块组成一个 **cluster**，B 只取一次、两边共用 | L2 读取少三分之一，但本来就没有谁在等它 |
# | 12 | 用 TMA 写回结果 | 这个分块还在写，下一个已经开算 |
# | 13 | 结果先留在富余的寄存器里，趁下一个分块计算时再写出；不再用 cluster | 第 12 级的缓冲只放得下半个分块，另一半的等待可以省掉 |
#
# 第 9 级最能看出这种结构。每个 stage 有两道屏障：取数的一方等它变空（`empty`），计算的一方等它装满（`full`）。

# %%
part("gemm/cuda_9_specialised.py", "if (threadIdx.x == 256)", "n, sum);\n  }")

# %% [markdown] tags=["en"]
# Play both sides, in any order. The fetcher can run a whole ring ahead, and no further. A barrier is used again on every round, so it keeps one bit, its *phase*, which flips each time that it completes; that is what `wait(step / STAGES)` looks at. Then take away the fetcher's wait, and see how many steps a test needs before it can notice.
#
# {{ widget("barrier_ring") }}
#
# Once the main loop is as fast as it can be, what counts is the time outside it. One block fills an SM, so the tensor cores idle while it waits for its first pieces, and again in the **epilogue**, where it stores its results. Rungs 8 to 11 store 16 bytes to a row, half a sector, so we charge them for C twice. We borrow the main loop's rate from cuBLAS, so here it is only the gains that we predict.

# %% [markdown] tags=["zh"]
# 你来同时扮演两方，顺序随意。取数的一方最多领先一整圈，再多就得等。屏障每转一圈都要重复使用，所以它记着一个比特，叫*相位*（phase），每完成一次就翻转一次；`wait(step / STAGES)` 看的就是它。再去掉取数方的等待，看看测试至少要走多少步才可能发现问题。
#
# {{ widget("barrier_ring") }}
#
# 主循环快到头之后，要紧的就是循环之外的时间。一个线程块独占一个 SM，它等第一批数据时 Tensor Core 闲着，到了写回结果的 **epilogue** 阶段又闲着。第 8 到 11 级每行一次只写 16 字节，即半个扇区，所以 C 的字节数按两倍计。主循环的速度直接借用 cuBLAS 的，因此这里预测的只是各级之间的收益。

# %%
start_ms, store_ms = cycles_ms(WAIT * N * N / (128 * 256)), bytes_ms(N * N * 2)
predicted = [
    mma_ms + cycles_ms(units * 256),
    *[cublas_ms + 2 * store_ms + start_ms] * 2,
    *[cublas_ms + 2 * store_ms] * 2,
    cublas_ms,
    cublas_ms - store_ms / 2,
]
if chip["capability"] == 90:
    hopper = climb("hopper", "gemm", gemm[6:13], predicted)
    assert hopper[5]["ms"] < hopper[0]["ms"]

# %% [markdown] tags=["en"]
# TMA alone gains {{ (ampere[5].ms / hopper[0].ms) | f(".2f") }}x. After it, two rungs do nearly all the work: `wgmma` gains {{ (hopper[0].ms / hopper[1].ms) | f(".2f") }}x, and the store {{ (hopper[4].ms / hopper[5].ms) | f(".2f") }}x. Deferring the store adds {{ (hopper[5].ms / hopper[6].ms - 1) | f(".0%") }}, and we end at {{ hopper[6].share | f(".2f") }} of cuBLAS. By themselves, specialisation ({{ (hopper[1].ms / hopper[2].ms) | f(".2f") }}x) and multicast ({{ (hopper[3].ms / hopper[4].ms) | f(".2f") }}x) gain nothing at this size, and persistence ({{ (hopper[2].ms / hopper[3].ms) | f(".2f") }}x) little. Multicast never did pay here, and the top rung drops it.
#
# But the store can only overlap the next tile if the block *has* a next tile, with a fetcher already at work on it. An agent that drops every change that is not faster at once would discard rung 9, and this path to rung 12 with it. Let it keep a neutral step when it can name the step that will pay, as [our loop does](../guide/optimize.md#steps-that-gain-nothing-yet).
#
# ### Knowing when to stop
#
# At its highest clock of {{ chip.ghz | f(".2f") }} GHz, this GPU's tensor cores could do {{ (chip.sms * 4096 * chip.ghz / 1000) | f(",.0f") }} TFLOP/s, and we have {{ hopper[6].tflops | f(".0f") }}. That looks like room for more rungs. Before you send an agent after it, profile.

# %% [markdown] tags=["zh"]
# 单是换用 TMA 就带来 {{ (ampere[5].ms / hopper[0].ms) | f(".2f") }} 倍。此后的收益几乎全来自两级：`wgmma` 带来 {{ (hopper[0].ms / hopper[1].ms) | f(".2f") }} 倍，异步写回带来 {{ (hopper[4].ms / hopper[5].ms) | f(".2f") }} 倍。推迟写回再提升 {{ (hopper[5].ms / hopper[6].ms - 1) | f(".0%") }}，最终达到 cuBLAS 的 {{ hopper[6].share | f(".2f") }} 倍。单独来看，warp 特化（{{ (hopper[1].ms / hopper[2].ms) | f(".2f") }} 倍）和多播（{{ (hopper[3].ms / hopper[4].ms) | f(".2f") }} 倍）在这个规模下没有收益，持久化（{{ (hopper[2].ms / hopper[3].ms) | f(".2f") }} 倍）也很有限。多播在这里始终没有带来好处，最高一级干脆去掉了它。
#
# 可是，写回要想与下一个分块重叠，线程块首先得*有*下一个分块，而且已经有人在为它取数。如果智能体把不能立刻提速的改动一律丢掉，第 9 级就会被丢掉，通往第 12 级的这条路也就断了。只要它说得出哪一步会兑现收益，就应该允许它保留不赚不赔的一步，[我们的循环](../guide/optimize.md#暂时没有收益的一步)就是这样做的。
#
# ### 什么时候该收手
#
# 按最高频率 {{ chip.ghz | f(".2f") }} GHz 计算，这块 GPU 的 Tensor Core 能达到 {{ (chip.sms * 4096 * chip.ghz / 1000) | f(",.0f") }} TFLOP/s，而我们只有 {{ hopper[6].tflops | f(".0f") }}。看起来还能再爬几级。不过，在派智能体去追之前，先做一次性能分析。


# %%
def counters() -> dict:
    report = profile("gemm", gemm[12], overrides={"extra_shapes": []})
    assert report.verdict.passed, report
    return report.findings[0].counters  # none, where Nsight Compute may not run


if chip["capability"] == 90 and (busy := lab.measure("busy", counters)):
    print(f"tensor cores {busy['tensor_pct']:.0f}% busy, at {busy['clock_hz'] / 1e9:.2f} GHz")
    print(f"L2 {busy['l2_pct']:.0f}% busy, and memory {busy['dram_pct']:.0f}%")

# %% [markdown] tags=["en"]
# The tensor cores are {{ busy.tensor_pct | f(".0f") }}% busy, and that counts the few SMs that get no tile. What is missing is the clock: under this load the GPU runs at {{ (busy.clock_hz / 1e9) | f(".2f") }} GHz, most likely for want of power. Hiding another wait cannot help with that. We tried fetching TMA's descriptions early, a faster last store, cache hints and other orders of the tiles, and none gained more than the noise.
#
# ## The same in Triton
#
# Here is a whole GEMM kernel in the language of [chapter 7](07_fusion.md). We choose the block's tile and the number of stages. From `tl.dot` the compiler derives the warps' tiles, the swizzle, the pipeline and the instruction: `wgmma` on Hopper, `mma.sync` on Ampere, and AMD's counterpart on an MI300.[^amd]
#
# [^amd]: The tests compile these rungs for AMD's gfx942. They have not been run there.

# %% [markdown] tags=["zh"]
# Tensor Core 的利用率已经有 {{ busy.tensor_pct | f(".0f") }}%，这还算上了少数分不到分块的 SM。差的其实是频率：在这种负载下，GPU 只跑到 {{ (busy.clock_hz / 1e9) | f(".2f") }} GHz，多半是受限于功耗。再多掩盖一次等待也无济于事。我们试过预取 TMA 的描述符、加快最后一次写回、缓存提示和别的分块顺序，收益都没有超出噪声。
#
# ## 用 Triton 再写一遍
#
# 下面是用[第 7 章](07_fusion.md)的语言写的完整 GEMM kernel。我们只选定线程块的分块和 stage 数；warp 怎样分块、怎样 swizzle、怎样排流水线、用哪条指令，都由编译器根据 `tl.dot` 推出来：Hopper 上用 `wgmma`，Ampere 上用 `mma.sync`，MI300 上用 AMD 的对应指令。[^amd]
#
# [^amd]: 测试会为 AMD 的 gfx942 编译这几级，但它们没有在那种卡上运行过。

# %%
part("gemm/triton_1_tiled.py", "tiles_n = ", "tl.store(")

# %% [markdown] tags=["en"]
# A program reaches its tiles through grids of addresses. A column of row numbers times one stride, plus a row of column numbers times the other, broadcasts to an offset for every element. Move this small tile to the matrix's edge to see what the mask is for, and change the strides to see that a transposed view needs no other code.
#
# {{ widget("pointer_grid") }}
#
# The tile is 128 × 256 × 64, with four stages. That is no accident: its accumulators take half of the SM's registers, and its stages 192 KiB of the 227 that a block may have. `triton.autotune` falls back on a smaller tile where that does not fit.
#
# Try to do better. The figure counts what a block takes of a Hopper SM, allowing a thread 40 registers besides its accumulators. A larger tile makes more of each byte, and a smaller one lets several blocks cover for each other.
#
# {{ widget("occupancy") }}
#
# Rung 2 reorders the tiles. Rung 3 replaces pointers and masks with **tensor descriptors**, which use TMA, and rung 4 is persistent. We predict as before, except that Triton stores whole sectors.

# %% [markdown] tags=["zh"]
# program 通过一张地址网格访问自己的分块：一列行号乘以行步长，加上一行列号乘以列步长，广播之后每个元素就都有了偏移量。把下面的小分块移到矩阵边缘，看看掩码挡住了什么；再换一组步长，可以看到转置视图不需要另写代码。
#
# {{ widget("pointer_grid") }}
#
# 分块取 128 × 256 × 64，流水线有四个 stage。这不是随手选的：累加器正好占去 SM 一半的寄存器；一个线程块最多可用 227 KiB 共享内存，四个 stage 占了 192 KiB。在放不下的 GPU 上，`triton.autotune` 会改用小一些的分块。
#
# 试试能不能选得更好。下图计算一个线程块要占用 Hopper SM 的多少资源，其中假定每个线程除累加器外还需要 40 个寄存器。分块越大，每个字节的利用率越高；分块越小，越能让几个线程块互相掩盖等待。
#
# {{ widget("occupancy") }}
#
# 第 2 级调整分块的顺序。第 3 级用**张量描述符**取代指针和掩码，背后就是 TMA。第 4 级是持久化的。预测方法同前，只是 Triton 写回的是完整的扇区。

# %%
part("gemm/triton_4_persistent.py", "def gemm(", "c.store(")

# %%
if lab.triton and not lab.gpu:  # no timing here, but the interpreter can still run a rung
    verdict = harness_min.check("gemm", "gemm/triton_4_persistent.py")
    assert verdict.passed, verdict
    print(verdict.message)
in_triton = [f"gemm/{file.name}" for file in kernels.ladder("gemm") if "triton" in file.name]
triton_runs = tensor_cores and (lab.triton or not lab.gpu)
if triton_runs:
    predicted = [cublas_ms + store_ms + start_ms] * 3 + [cublas_ms]
    climb("triton", "gemm", in_triton, predicted)

# %% [markdown] tags=["en"]
# The first rung, some fifteen lines, reaches {{ triton[0].share | f(".2f") }} of cuBLAS, and the last {{ triton[3].share | f(".2f") }}. Descriptors gained {{ (triton[1].ms / triton[2].ms - 1) | f(".0%") }}, which we did not price, and persistence {{ (triton[2].ms / triton[3].ms - 1) | f(".0%") }}. So ask an agent for Triton first. What the CUDA ladders give you is a knowledge of what the compiler does with your four numbers, and somewhere to go when it does not.
#
# ## Shape changes the answer
#
# Reordering the tiles has now twice gained next to nothing. Should we delete it? The blocks that run at the same time, a **wave**, share their strips through L2, so memory need only supply each different strip once. How many those are depends on how the wave lies in C.
#
# {{ figure("gemm_order", "The same wave of 16 tiles. Laid along a row, it needs 17 strips; as a square, 8.") }}
#
# At 4096 × 4096 a row has only 16 tiles, so a wave of {{ chip.sms }} covers several rows, and is squarish already. Take a wide result, 2,048 × 32,768, as in a model's output layer. A wave is now about one row, and reads all of B, which is far larger than L2.

# %% [markdown] tags=["zh"]
# 第 1 级不过十五行左右，就达到 cuBLAS 的 {{ triton[0].share | f(".2f") }} 倍，最后一级是 {{ triton[3].share | f(".2f") }}。其中描述符提升 {{ (triton[1].ms / triton[2].ms - 1) | f(".0%") }}（这一项我们没有计入），持久化提升 {{ (triton[2].ms / triton[3].ms - 1) | f(".0%") }}。所以让智能体写 GEMM，应当先用 Triton。爬 CUDA 阶梯的意义在于：你知道编译器拿这四个数去做了什么；它做不到的时候，你也还有路可走。
#
# ## 形状变了，结论也会变
#
# 调整分块顺序已经两次几乎没有收益，是不是该删掉？同时运行的一批线程块称为一**波**（wave），它们通过 L2 共用长条，所以同一个长条只需从显存读一次。一共要读多少条，取决于这一波在 C 里排成什么形状。
#
# {{ figure("gemm_order", "同样是 16 个分块的一波：排成一行需要 17 个长条，排成方块只要 8 个。") }}
#
# 在 4096 × 4096 的规模下，一行只有 16 个分块，一波 {{ chip.sms }} 个能铺满好几行，本来就接近方形。换一个很宽的结果试试：2,048 × 32,768，模型的输出层就是这种形状。这时一波大约只有一行，要把整个 B 读一遍，而 B 远比 L2 大。

# %%
m, n = 2048, 32768
waves = (m / 128) * (n / 256) / chip["sms"]
predicted = []
for name, rows in {"row by row": 1, "grouped": 8}.items():  # the rows of tiles in a wave
    columns = min(n / 256, chip["sms"] / rows)
    memory_ms = bytes_ms(waves * (rows * 128 + columns * 256) * N * 2)
    products_ms = (cublas_ms + store_ms + start_ms) * m * n / (N * N)
    print(f"{name:10} memory {memory_ms:.2f} ms, products {products_ms:.2f} ms")
    predicted.append(max(memory_ms, products_ms))
if triton_runs:
    climb("wide", "gemm", in_triton[:2], predicted, m=m, n=n)

# %% [markdown] tags=["en"]
# The same few lines now gain {{ (wide[0].ms / wide[1].ms) | f(".2f") }}x: in row order, this GEMM is memory-bound. A measurement speaks for its own shape.
#
# ### Too few tiles
#
# When a model generates text, it multiplies a few rows by a whole matrix of weights. Take Llama 3 8B's last product for 16 tokens: m = 16, n = 4,096 and k = 14,336. That is 16 tiles, so rung 13 uses 16 SMs, and each multiplies mostly padding, at 1,024 cycles a step. The floor is now one read of B, which needs every SM to be fetching.
#
# Rung 14 makes the tiles smaller, and gives each to a cluster of blocks. Each block sums a part of $k$, which is called **split-K**, and they add up their parts through one another's shared memory. A few lines of Python choose the tile and the split from the shape, and leave large products to rung 13.

# %% [markdown] tags=["zh"]
# 同样几行代码，这回带来 {{ (wide[0].ms / wide[1].ms) | f(".2f") }} 倍的加速：逐行编号时，这个 GEMM 是访存受限的。测量的结论只对所测的形状成立。
#
# ### 分块太少
#
# 模型生成文本时，是拿寥寥几行去乘一整个权重矩阵。以 Llama 3 8B 一层里的最后一个矩阵乘法为例，16 个 token 时 m = 16、n = 4,096、k = 14,336。一共只有 16 个分块，第 13 级只用得上 16 个 SM，每步 1,024 个周期，乘的还大多是填充。这时的耗时下限是把 B 读一遍，而要达到它，每个 SM 都得在取数。
#
# 第 14 级把分块缩小，每个分块交给一个 cluster。其中每个线程块累加 $k$ 的一段，这叫 **split-K**；各段的部分和通过彼此的共享内存相加。分块多大、分成几段，由几行 Python 按形状决定；规模大的乘法仍然交给第 13 级。

# %%
k = 14336
predicted = [k / 64 * 1024 / chip["ghz"] / 1e6, bytes_ms(k * N * 2)]
if chip["capability"] == 90:
    thin = climb("thin", "gemm", gemm[12:], predicted, m=16, k=k)
    assert thin[1]["ms"] < thin[0]["ms"] / 2

# %% [markdown] tags=["en"]
# That gains {{ (thin[0].ms / thin[1].ms) | f(".1f") }}x, and reaches {{ thin[1].share | f(".2f") }} of cuBLAS. Both fall short of the floor, since in a call of {{ (1000 * thin[1].ms) | f(".0f") }} µs the launch and the first fetch count. This is what a library really is: many kernels, and a rule for choosing among them. The [results page](../guide/results.md) has eight of Llama's shapes, and others where we lose.
#
# ## Keep the sums in fp32
#
# One shortcut remains, and an agent may well find it. Accumulators of 16 bits take half the registers, and on some GPUs the tensor cores run faster with them. Here is what it costs to round the sum to bf16 after each step.

# %% [markdown] tags=["zh"]
# 这一步带来 {{ (thin[0].ms / thin[1].ms) | f(".1f") }} 倍的加速，达到 cuBLAS 的 {{ thin[1].share | f(".2f") }} 倍。两者都没到下限，因为整次调用只有 {{ (1000 * thin[1].ms) | f(".0f") }} µs，启动和首次取数的时间已经不能忽略。所谓库，其实就是许多个 kernel，加上一条挑选的规则。[实测结果](../guide/results.md)页面列出了 Llama 的八种形状，也列出了我们落后的那些。
#
# ## 累加务必用 fp32
#
# 还剩一条捷径，智能体很可能会发现它：16 位的累加器只占一半寄存器，在某些 GPU 上 Tensor Core 也会因此跑得更快。下面看看，每走一步就把部分和舍入到 bf16，代价有多大。


# %%
def error(k: int, accumulator: torch.dtype) -> float:
    a, b = torch.randn(32, k).bfloat16().float(), torch.randn(k, 32).bfloat16().float()
    total = torch.zeros(32, 32, dtype=accumulator)
    for start in range(0, k, 64):
        total += a[:, start : start + 64] @ b[start : start + 64]
    truth = a.double() @ b.double()
    return float((total.bfloat16() - truth).norm() / truth.norm())


torch.manual_seed(0)
for k in (128, 1024, 8192):
    wide_sum, narrow_sum = error(k, torch.float32), error(k, torch.bfloat16)
    print(f"k = {k:4}: error {wide_sum:.2%} with fp32 sums, {narrow_sum:.2%} with bf16 sums")
assert narrow_sum > 5 * wide_sum

# %% [markdown] tags=["en"]
# With fp32 sums, the only error to speak of is the final rounding, whatever $k$ is. With bf16 sums it grows like $\sqrt{k}$, and a small test cannot tell the two apart. That is why our `gemm` problem has an extra shape with $k$ = 8,200. Sums in fp16 drift more slowly, but overflow in the judge's trial with large values.
#
# !!! tip "The habit to keep"
#     At each level of memory, ask how many products one load feeds, and whether it was requested early enough. Then check that the comparison is fair: the same input type, the same accumulator, your shape, and cuBLAS timed in the same run.
#
# ## Exercises
#
# All five are graded without a GPU. With one, the three kernels also earn a speed grade.
#
# {{ exercises() }}
#
# ## Common mistakes
#
# - **Testing only multiples of the tile.** There are three edges, and what lies beyond the edge of $k$ is added to real results.
# - **Testing with too short a $k$.** With one step no buffer is reused, so a missing barrier cannot show. A ring needs enough steps to come round.
# - **Comparing unlike precisions.** Triton's `tl.dot` rounds fp32 inputs to TF32 by default on NVIDIA's tensor cores, and PyTorch's `@` does not. That speed-up is a different problem's.
# - **Enlarging the tile without counting.** Accumulators that do not fit the registers spill to memory, and too few tiles leave SMs idle.
# - **Changing two things at once.** If a patch brings descriptors and a fourth stage, time the stage alone before you credit the descriptors.
#
# ## Check yourself
#
# ??? question "A thread can keep 64 sums. Should they be 8 × 8, or 1 × 64?"
#     8 × 8. Both make 64 products at each position along $k$, but the square reads 16 values for them and the row 65. For a given area, a square has the shortest sides.
#
# ??? question "With tiles of 128 × 256 on 132 SMs, why is a result of 1024 × 1024 slow?"
#     It has only 8 × 4 = 32 tiles, so 100 SMs have nothing to do. Use smaller tiles, though each loads more for its products. If $k$ is long, split it among several blocks too.
#
# ??? question "An agent offers `wgmma` and multicast to speed up a bf16 product with m = 8 and n = k = 8192. Will they?"
#     No. Each 2-byte element of B feeds 8 products, which is 8 FLOPs a byte, far below the ridge. The time is that of reading B once. What matters is enough blocks and enough bytes in flight.
#
# ??? question "If cuBLAS is this hard to beat, why write a GEMM at all?"
#     For what it can be joined to. An activation in the epilogue costs no trip through memory, and attention and a mixture of experts, in [chapter 9](09_attention.md), are this main loop with other work in and around it.
#
# ## Further reading
#
# - CUTLASS's [Efficient GEMM in CUDA](https://github.com/NVIDIA/cutlass/blob/1d18cd2f18ae5019c384f5d70fd3684ae2cd528b/media/docs/cpp/efficient_gemm.md) describes the same levels of tiles, with pipelining, tile order, split-K and warp specialisation, as NVIDIA's template library has them.
# - [SGEMM_CUDA](https://github.com/siboehm/SGEMM_CUDA/blob/06d2cf544e5920d41362b517fe75670255081e1a/README.md) is another fp32 ladder, measured on an A6000. Compare which rungs pay there.
# - Triton's [persistent matmul tutorial](https://github.com/triton-lang/triton/blob/098823fd5888374b13c0de43a6d5879f53a7e9ec/python/tutorials/09-persistent-matmul.py), in this early version, writes out the flattened loop that `flatten=True` makes for us.

# %% [markdown] tags=["zh"]
# 用 fp32 累加，不论 $k$ 多大，值得一提的误差都只有最后那一次舍入。用 bf16 累加，误差大致按 $\sqrt{k}$ 增长，而小规模的测试分不出两者。所以我们的 `gemm` 题目专门带了一个 $k$ = 8,200 的额外形状。fp16 累加的误差增长得慢一些，但会在评测器的大数值试验里上溢。
#
# !!! tip "值得养成的习惯"
#     对每一层存储都问两个问题：读一次能供多少次乘加？请求发得够不够早？然后检查比较是否公平：输入类型相同，累加器相同，用你自己的形状，并且与 cuBLAS 在同一次运行里计时。
#
# ## 练习
#
# 五道题都不需要 GPU 就能评分。有 GPU 时，其中三个 kernel 还会得到速度评级。
#
# {{ exercises() }}
#
# ## 常见错误
#
# - **只测分块的整数倍。** 边界有三条，而 $k$ 方向越界读到的数会加进真正的结果里。
# - **测试用的 $k$ 太短。** 只走一步时缓冲区不会被复用，漏掉屏障也看不出来。环形缓冲至少要转满一圈。
# - **拿不同的精度相比。** 在 NVIDIA 的 Tensor Core 上，Triton 的 `tl.dot` 默认把 fp32 输入按 TF32 处理，PyTorch 的 `@` 则不会。这样得到的加速属于另一道题。
# - **不算账就加大分块。** 累加器放不下会造成寄存器溢出，分块太少则会让 SM 闲着。
# - **一次改两样。** 如果一个补丁同时引入了描述符和第四个 stage，先单独测一下多一个 stage 的效果，再决定功劳归谁。
#
# ## 自测
#
# ??? question "一个线程能保存 64 个累加值。应该排成 8 × 8，还是 1 × 64？"
#     8 × 8。沿 $k$ 每前进一格，两者都做 64 次乘加，但方块只需读 16 个数，长条要读 65 个。面积一定时，正方形的边长之和最小。
#
# ??? question "分块为 128 × 256，GPU 有 132 个 SM。为什么结果是 1024 × 1024 时很慢？"
#     一共只有 8 × 4 = 32 个分块，100 个 SM 无事可做。可以改用小分块，代价是每次乘加分摊的读取变多。如果 $k$ 很长，还可以用 split-K 把它分给几个线程块。
#
# ??? question "对于 m = 8、n = k = 8192 的 bf16 矩阵乘，智能体提议用 `wgmma` 和多播来加速。会有效吗？"
#     不会。B 的每个元素占 2 字节，只参与 8 次乘加，算术强度是每字节 8 个 FLOP，远低于拐点。耗时就是把 B 读一遍的时间，要紧的是线程块够不够多、在途字节够不够多。
#
# ??? question "既然 cuBLAS 这么难超过，为什么还要自己写 GEMM？"
#     为了和别的运算融合。放在 epilogue 里的激活函数不必多走一趟显存；[第 9 章](09_attention.md)的注意力和混合专家，也都是在这个主循环的里里外外加上别的工作。
#
# ## 延伸阅读
#
# - CUTLASS 的 [Efficient GEMM in CUDA](https://github.com/NVIDIA/cutlass/blob/1d18cd2f18ae5019c384f5d70fd3684ae2cd528b/media/docs/cpp/efficient_gemm.md) 介绍了 NVIDIA 模板库中同样的多层分块，以及流水线、分块顺序、split-K 和 warp 特化。
# - [SGEMM_CUDA](https://github.com/siboehm/SGEMM_CUDA/blob/06d2cf544e5920d41362b517fe75670255081e1a/README.md) 是另一组逐级优化的 fp32 kernel，在 A6000 上测量。可以对比一下，在那块卡上哪几级最见效。
# - Triton 的[持久化矩阵乘教程](https://github.com/triton-lang/triton/blob/098823fd5888374b13c0de43a6d5879f53a7e9ec/python/tutorials/09-persistent-matmul.py)（链接指向较早的版本）把 `flatten=True` 替我们生成的那个展平的循环直接写了出来。
