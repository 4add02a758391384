# %% [markdown] tags=["en"]
# # Attention and MoE
#
# In attention, every token is compared with every other. For four prompts of 4,096 tokens and 32 heads, that makes {{ naive.gigabytes | f(".1f") }} GB of scores. Merely writing them out and reading them back would take an {{ gpu }} {{ naive.ms | f(".1f") }} ms. Yet this chapter's best kernel does the whole job in {{ in_cuda.candidate_ms | f(".2f") }} ms. **How do you compute with a matrix that you never store?**
#
# By putting the last two chapters into one kernel: the online softmax of [chapter 7](07_fusion.md) between two of [chapter 8](08_gemm.md)'s tiled products. A mixture of experts then bends the GEMM another way, with shapes that are known only at run time. At the end we put our kernels into a real layer, and find out what all the work was worth.

# %% [markdown] tags=["zh"]
# # 注意力与 MoE
#
# 注意力要把每个 token 和其他所有 token 比较一遍。4 条长度为 4,096 的序列、32 个头，光是分数就有 {{ naive.gigabytes | f(".1f") }} GB；在 {{ gpu }} 上，仅仅把它们写出去再读回来就要 {{ naive.ms | f(".1f") }} ms。可是本章最快的 kernel，只用 {{ in_cuda.candidate_ms | f(".2f") }} ms 就算完了整个注意力。**一个从不存下来的矩阵，要怎么参与计算？**
#
# 办法是把前两章装进同一个 kernel：两次[第 8 章](08_gemm.md)的分块矩阵乘法，中间夹一个[第 7 章](07_fusion.md)的在线 softmax。混合专家则是 GEMM 的另一种变形，它的形状要到运行时才知道。最后，我们把这些 kernel 换进一个真实的模型层，看看这番功夫到底值多少。

# %%
from harness_min.course.lab import Lab

lab = Lab("09_attention")
lab

# %% [markdown] tags=["en"]
# ## Attention without the scores
#
# Each token has three vectors of $d$ numbers: a **query**, a **key** and a **value**. A query's **score** for a key is their dot product. A softmax turns the query's scores into weights, and its output is the weighted sum of the values. With the $n$ tokens as rows,
#
# $$S = QK^\top / \sqrt{d}, \qquad P = \mathrm{softmax}(S), \qquad O = PV.$$
#
# A model does this many times side by side, and each copy is a **head**. In **causal** attention a token may not look ahead, so the scores above the diagonal are **masked**: set to $-\infty$, which gives them a weight of 0.
#
# $Q$, $K$, $V$ and $O$ are $n \times d$, but $S$ and $P$ are $n \times n$. With $n = 4096$ and $d = 128$, each intermediate is 32 times the size of an input. Let us price that, with this GPU's measured roofs.

# %% [markdown] tags=["zh"]
# ## 不存分数的注意力
#
# 每个 token 有三个 $d$ 维向量：**query**、**key** 和 **value**。query 与 key 的点积称为**分数**。一个 query 的所有分数经过 softmax 变成权重，再对 value 加权求和，就是它的输出。把 $n$ 个 token 按行排成矩阵：
#
# $$S = QK^\top / \sqrt{d}, \qquad P = \mathrm{softmax}(S), \qquad O = PV.$$
#
# 模型会并排做许多份这样的计算，每一份叫一个**头**。**因果**注意力不允许 token 看到后文，所以对角线以上的分数要加**掩码**：置为 $-\infty$，权重就成了 0。
#
# $Q$、$K$、$V$、$O$ 都是 $n \times d$，而 $S$ 和 $P$ 是 $n \times n$。$n = 4096$、$d = 128$ 时，每个中间结果都是一个输入的 32 倍大。我们用这块 GPU 实测的性能上限来算算这笔账。

# %%
import math
import textwrap
from collections import defaultdict
from functools import partial

import matplotlib.pyplot as plt
import torch
from IPython.display import display
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

import harness_min
from harness_min import Problem, Verdict, kernels
from harness_min.course.listing import Listing


def describe_chip() -> dict[str, float]:
    roofs = harness_min.roofs()
    gpu = torch.cuda.get_device_properties(lab.device)
    return {
        "gbs": roofs.bandwidth_gbs,
        "tflops": roofs.tflops["bf16"],
        "gigabytes": gpu.total_memory / 1e9,
        "hopper": gpu.major == 9,
    }


def moving(count: float) -> float:
    """The milliseconds that so many bytes take, at the speed of a copy."""
    return count / chip["gbs"] / 1e6


def multiplying(flops: float) -> float:
    """The milliseconds that so many FLOPs take, at the speed of cuBLAS."""
    return flops / chip["tflops"] / 1e9


chip = lab.measure("chip", describe_chip)
sizes = Problem("flash_attention").module
scores = 2 * sizes.batch * sizes.heads * sizes.length**2  # bytes, in bf16
naive = lab.note("naive", {"gigabytes": scores / 1e9, "ms": moving(2 * scores)})
print(f"write the scores and read them  {naive['ms']:.2f} ms")
print(f"move only Q, K, V and O         {moving(sizes.bytes_moved):.2f} ms")
print(f"multiply the visible pairs      {multiplying(sizes.flops):.2f} ms")

# %% [markdown] tags=["en"]
# Stored scores make attention memory-bound, and three separate kernels would send $P$ on the same round trip. Without them it is compute-bound, with the last line as its floor.
#
# The obstacle is the softmax, which seems to need a whole row before it can give one weight. Chapter 7 got round that by keeping a row's largest score so far, `peak`, and its sum of `exp(score - peak)`, `total`. When a new tile raises the peak, the sum is shrunk to match. **FlashAttention** notices that the weighted sum of the values can be shrunk by the very same factor. So each tile of scores is used and forgotten, and one division at the end finishes the softmax.

# %% [markdown] tags=["zh"]
# 只要把分数存下来，注意力就是访存受限的；如果用三个独立的 kernel，$P$ 还得照样往返一趟。不存分数，它就变成计算受限，最后一行就是耗时下限。
#
# 障碍在于 softmax：似乎要看完一整行，才能给出第一个权重。第 7 章的解法是记住这一行到目前为止的最大分数 `peak`，以及 `exp(score - peak)` 之和 `total`；新的分块抬高了最大值，就把已有的和按比例缩小。**FlashAttention** 的关键观察是，value 的加权和也可以乘上同一个系数。于是每个分数分块用完即弃，最后做一次除法，softmax 就完成了。


# %%
def tiled_attention(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, block: int) -> torch.Tensor:
    rows = torch.arange(len(q))[:, None]
    peak, total, out = torch.full((len(q), 1), -math.inf), 0, 0
    for keys in torch.arange(len(k)).split(block):
        scores = (q @ k[keys].T / q.shape[1] ** 0.5).masked_fill(keys > rows, -math.inf)
        new_peak = torch.maximum(peak, scores.amax(1, keepdim=True))
        weights, shrink = (scores - new_peak).exp(), (peak - new_peak).exp()
        total = total * shrink + weights.sum(1, keepdim=True)
        out = out * shrink + weights @ v[keys]
        peak = new_peak
    return out / total


torch.manual_seed(0)
q, k, v = torch.randn(3, 100, 64, dtype=torch.float64)
whole = scaled_dot_product_attention(q, k, v, is_causal=True)
for block in (1, 16, 100):
    error = (tiled_attention(q, k, v, block) - whole).abs().max()
    print(f"tiles of {block:3} keys: off by {error:.0e}")
    assert error < 1e-12

# %% [markdown] tags=["en"]
# Whatever the tile, only rounding differs: this is exact attention, not an approximation. The first rung of our ladder is that loop in Triton. Each program takes 128 queries of one head, and keeps `peak`, `total` and `out` in fp32 registers from the first key to the last.[^gqa]
#
# [^gqa]: In many models several query heads share one head of keys and values, which is called grouped-query attention. The kernel needs only `head // group` to find it, and makes no copy.

# %% [markdown] tags=["zh"]
# 无论分块多大，差别都只有舍入误差：这是精确的注意力，不是近似。阶梯的第一级就是这个循环的 Triton 版本。每个 program 负责一个头的 128 个 query，从第一个 key 到最后一个 key，`peak`、`total` 和 `out` 始终以 fp32 留在寄存器里。[^gqa]
#
# [^gqa]: 许多模型让几个 query 头共用一个 key/value 头，称为分组查询注意力（GQA）。kernel 只需用 `head // group` 找到它，不必复制。


# %%
def excerpt(rung: str, first: str, last: str) -> Listing:
    """The lines of a rung from one piece of text to another."""
    text = (kernels.ROOT / rung).read_text()
    start = text.rindex("\n", 0, text.index(first)) + 1
    end = text.index("\n", text.index(last, start))
    return Listing(textwrap.dedent(text[start:end]), "cuda" if "/cuda" in rung else "python")


excerpt("flash_attention/triton_1_online.py", "peak = tl.full", "tl.store")

# %% [markdown] tags=["en"]
# ### Skip what the mask would hide
#
# That kernel computes every tile, and then masks half of them away. But a tile's position tells us what the mask will do to it.
#
# {{ figure("attention_tiles", "Only the tiles on the diagonal need a mask. At our size there are 32 × 32 tiles for each head, of which 528 have any work.") }}
#
# The second rung has one loop with no mask, and a short one for the diagonal. Programs now differ in length, so it starts the longest first and leaves the short ones to fill the gaps at the end.[^exp2]
#
# [^exp2]: It also works in powers of 2, since that is what the hardware computes. The factor $\log_2 e$ joins $1/\sqrt{d}$ in one constant, `scale`. `absorb` is the second half of the loop above.

# %% [markdown] tags=["zh"]
# ### 跳过注定被掩掉的分块
#
# 这个 kernel 把每个分块都算一遍，再把其中一半掩掉。其实只看分块的位置，就知道掩码会把它怎么样。
#
# {{ figure("attention_tiles", "只有对角线上的分块需要掩码。按本章的规模，每个头有 32 × 32 个分块，其中 528 个需要计算。") }}
#
# 第二级把循环拆成两个：一个不带掩码，另一个很短，专门处理对角线。这样一来各个 program 长短不一，所以让最长的先启动，短的留到最后填空隙。[^exp2]
#
# [^exp2]: 这一级还改用以 2 为底的指数，因为硬件算的本来就是它。系数 $\log_2 e$ 和 $1/\sqrt{d}$ 合并成一个常数 `scale`。`absorb` 就是上面那个循环的后半部分。

# %%
excerpt("flash_attention/triton_2_skip_tiles.py", "clear = first", "tl.store")

# %% [markdown] tags=["en"]
# That is as far as we go on any GPU. The third rung loads through tensor descriptors, as in chapter 8, so that Hopper's TMA computes the addresses. It takes 128 keys at a step instead of 64, and so shrinks `out` half as often.
#
# ### Keep the tensor cores busy
#
# What is left? Count the clock cycles that one Hopper SM spends on 128 × 128 scores, from the peak rate of each of its units.
#
# | Work | Amount | In a cycle | Cycles |
# |---|---|---|---|
# | $QK^\top$ | $2 \times 128^3$ FLOPs | 4,096 | 1,024 |
# | Exponentials | $128^2$ | 16 | 1,024 |
# | Maximum, scaling, sum, cast to bf16 | about $4 \times 128^2$ | 128 | 512 |
# | Shrinking `out`, at each step | $128^2$ | 128 | 128 |
# | $PV$ | $2 \times 128^3$ FLOPs | 4,096 | 1,024 |
#
# The softmax is about 1% of the operations and over 40% of the cycles. While it runs the tensor cores stand idle, because $PV$ needs its weights. But they are different units, and can work at the same time if they have independent work. Another program is independent work.
#
# The third rung's tiles fill an SM's shared memory, so a program has the SM to itself. The fourth takes tiles of 64 × 64, and two programs fit. Each also covers for the other while it waits for its first loads, or stores its result.
#
# {{ figure("attention_overlap", "An idealised SM. With one program, each kind of unit waits for the other. With two, one program multiplies during the other's softmax.") }}
#
# The same idealised SM runs below with the table's cycles: 1,024 for each product, and 1,664 for everything between them. Add the second program. Then lengthen the softmax until it, and not the tensor cores, sets the pace.
#
# {{ widget("attention_timeline", product=1024, softmax=1664) }}
#
# For the same reason the two loops become one again, with a branch for the mask. Triton loads a loop's tiles a few steps ahead, and a second loop would have to wait for its first loads afresh.

# %% [markdown] tags=["zh"]
# 适用于所有 GPU 的优化到此为止。第三级像第 8 章那样改用张量描述符加载，把地址计算交给 Hopper 的 TMA。它每一步处理 128 个 key 而不是 64 个，缩放 `out` 的次数因此减半。
#
# ### 别让 Tensor Core 闲着
#
# 还剩下什么？按各单元的峰值吞吐，数一数 Hopper 的一个 SM 处理 128 × 128 个分数要多少个时钟周期。
#
# | 工作 | 工作量 | 每周期 | 周期数 |
# |---|---|---|---|
# | $QK^\top$ | $2 \times 128^3$ FLOP | 4,096 | 1,024 |
# | 指数运算 | $128^2$ | 16 | 1,024 |
# | 求最大值、缩放、求和、转成 bf16 | 约 $4 \times 128^2$ | 128 | 512 |
# | 每一步缩放 `out` | $128^2$ | 128 | 128 |
# | $PV$ | $2 \times 128^3$ FLOP | 4,096 | 1,024 |
#
# softmax 只占运算次数的约 1%，却占了 40% 以上的周期。$PV$ 要等它算出权重，所以这段时间 Tensor Core 无事可做。但两者用的是不同的硬件单元，只要有互不依赖的工作，就可以同时运行。另一个 program 正是这样的工作。
#
# 第三级的分块占满了 SM 的共享内存，一个 program 独占一个 SM。第四级把分块缩小到 64 × 64，一个 SM 就能放下两个。其中一个等待头几次加载、或者写回结果的时候，另一个也能顶上。
#
# {{ figure("attention_overlap", "理想化的 SM。只有一个 program 时，两类单元互相等待；有两个时，一个做 softmax，另一个就做矩阵乘法。") }}
#
# 下面让这个理想化的 SM 按表中的周期数运行：每次矩阵乘法 1,024 个周期，两次之间的工作共 1,664 个。先加入第二个 program，再逐渐加长 softmax，直到决定节奏的不再是 Tensor Core，而是它。
#
# {{ widget("attention_timeline", product=1024, softmax=1664) }}
#
# 出于同样的考虑，两个循环又合成了一个，掩码改由分支控制。Triton 会提前几步加载循环要用的分块，另起一个循环，就得把头几次加载重新等一遍。

# %%
excerpt("flash_attention/triton_4_overlap.py", "for start in", "= absorb(")

# %% [markdown] tags=["en"]
# ### Predict, then measure
#
# For the first three rungs we add up the table's cycles. For the fourth we suppose that the overlap is perfect, and take the busier of the two kinds of unit. To turn them into time, we say that the 2,048 cycles of the two products pass at the speed of cuBLAS. In the charts, a bar is the measured time and the diamond is our prediction.
#
# We race two rivals. PyTorch's `scaled_dot_product_attention`, SDPA for short, has several **back ends**. One is FlashAttention-2, which was written for the GPUs before Hopper. The other bar is whichever PyTorch picks by itself.

# %% [markdown] tags=["zh"]
# ### 先预测，再测量
#
# 前三级，把表里的周期数加起来；第四级假定完全重叠，取两类单元中更忙的那一类。换算成时间时，我们假定两次乘法的 2,048 个周期按 cuBLAS 的速度走完。图中的横条是实测时间，菱形是预测值。
#
# 对手有两个。PyTorch 的 `scaled_dot_product_attention`（简称 SDPA）有好几个**后端**，其中之一是为 Hopper 之前的 GPU 编写的 FlashAttention-2；另一根横条是 PyTorch 自己默认选中的后端。

# %%
MAIN_SHAPE = {"extra_shapes": []}  # the library's tests try the awkward ones, each a new build


def climb(name: str, problem: str, predicted: list[float], rivals: dict, **sizes: int) -> list:
    """Judge and time a ladder in one run, and plot each rung beside its prediction."""
    ladder = [file for file in kernels.ladder(problem) if file.name.startswith("triton")]

    def bench() -> dict:
        init = Problem(problem).module.get_init_inputs()
        with torch.device("meta"):  # only the classes are wanted; the judge builds its own
            first, *others = (type(kernels.load(f"{problem}/{f.name}", *init)) for f in ladder)
        others += rivals.values()
        options = {"overrides": sizes | MAIN_SHAPE, "allow_library": bool(rivals)}
        return harness_min.bench(problem, first, against=others, **options).to_dict()

    verdict = Verdict.from_dict(lab.measure(f"{name}_verdict", bench))
    assert verdict.passed, verdict
    times = [side.ms for side in verdict.sides]  # the rungs, the rivals, then the reference
    labels = [file.stem[7:].replace("_", " ") for file in ladder] + [*rivals, "PyTorch"]

    _, axes = plt.subplots(figsize=(6, 1.3 + 0.42 * len(times)), layout="constrained")
    axes.barh(labels, times, color=["C0"] * len(ladder) + ["C5"] * (len(rivals) + 1), height=0.6)
    axes.plot(predicted, range(len(ladder)), "D", color="C1", label="predicted")
    for row, ms in enumerate(times):
        end = max([ms, *predicted[row : row + 1]]), row
        axes.annotate(f"{ms:.2f}", end, (8, 0), textcoords="offset points", va="center")
    axes.set(title=f"{name}, {lab.source}", xlabel="milliseconds")
    axes.set(xlim=(0, 1.18 * max(*times, *predicted)), ylim=(len(times) - 0.5, -0.5))
    axes.figure.legend(loc="outside lower center")
    plt.show()
    lab.note(f"{name}_predicted", predicted)
    return lab.note(name, [{"ms": ms, "tflops": verdict.flops / ms / 1e9} for ms in times])


def flash_back_end(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, causal: bool):
    with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
        return scaled_dot_product_attention(q, k, v, is_causal=causal, enable_gqa=True)


product, softmax, shrink = 1024, 1024 + 512, 128  # cycles
side = sizes.length // 128
every, visible = side * side, side * (side + 1) // 2  # tiles
cycles = [
    every * (product + softmax + 2 * shrink + product),
    visible * (product + softmax + 2 * shrink + product),
    visible * (product + softmax + shrink + product),
    visible * max(2 * product, softmax + 2 * shrink),
]
predicted = [sizes.batch * sizes.heads * n * multiplying(2 * 128**3) / product for n in cycles]
attention = climb("attention", "flash_attention", predicted, {"FlashAttention-2": flash_back_end})
assert attention[1]["ms"] < attention[0]["ms"]

# %% [markdown] tags=["en"]
# Skipping tiles gained {{ (attention[0].ms / attention[1].ms) | f(".1f") }}x, where counting them promised {{ (attention_predicted[0] / attention_predicted[1]) | f(".1f") }}x. That rung also drops most of the masking, which our table left out. Descriptors gained {{ (attention[1].ms / attention[2].ms - 1) | f(".0%") }} more.
#
# For the overlap we predicted {{ (attention_predicted[2] / attention_predicted[3]) | f(".1f") }}x and got {{ (attention[2].ms / attention[3].ms) | f(".2f") }}x, and the chart shows that we were wrong at both ends. The third rung is *faster* than a pure chain, probably because its eight warps work as two groups of four, which can already be at different links. And the fourth is far from a perfect overlap, and indeed nothing makes its two programs take turns. No overlap and perfect overlap are two bounds, and real kernels lie between them.[^lag]
#
# The fourth rung reaches {{ attention[3].tflops | f(".0f") }} TFLOP/s, counting only the visible pairs. That is {{ (attention[4].ms / attention[3].ms) | f(".2f") }} times the speed of FlashAttention-2, but only {{ (attention[5].ms / attention[3].ms) | f(".2f") }} times that of PyTorch's own choice, which on this GPU is NVIDIA's cuDNN. Both are "SDPA". When an agent reports that it beat SDPA, ask which one.
#
# [^lag]: We also tried overlapping within one program, by putting off each tile's $PV$ until the next tile's softmax. The compiler did interleave the two, and it was no faster than this rung. Triton 3.6 failed to compile our loop with `warp_specialize=True`, which would give warps separate roles.
#
# ### Past cuDNN, in CUDA
#
# Triton chooses who waits for whom. With chapter 8's Hopper parts we can choose it ourselves: one warp fetches, and two warpgroups take 64 queries each. Chapter 8 gave `wgmma` both operands in shared memory, but the first may also come from registers. The weights leave the softmax in registers, laid out just as `wgmma` wants them, so they never touch shared memory. Here is the whole step.

# %% [markdown] tags=["zh"]
# 跳过分块带来 {{ (attention[0].ms / attention[1].ms) | f(".1f") }} 倍加速，而数分块得到的预测是 {{ (attention_predicted[0] / attention_predicted[1]) | f(".1f") }} 倍。这一级还顺带省掉了大部分掩码运算，我们的表里没有算它。描述符又带来 {{ (attention[1].ms / attention[2].ms - 1) | f(".0%") }} 的提升。
#
# 重叠这一级，预测是 {{ (attention_predicted[2] / attention_predicted[3]) | f(".1f") }} 倍，实测只有 {{ (attention[2].ms / attention[3].ms) | f(".2f") }} 倍。从图上看，我们两头都估错了。第三级比纯粹的串行要*快*，原因多半是它的八个 warp 分成两组，每组四个，两组本来就可以处在不同的环节。第四级又远远没有做到完全重叠，毕竟没有任何机制让两个 program 恰好轮流。毫不重叠和完全重叠只是两条界线，真实的 kernel 落在中间。[^lag]
#
# 只统计可见的那一半分数，第四级达到 {{ attention[3].tflops | f(".0f") }} TFLOP/s。它的速度是 FlashAttention-2 的 {{ (attention[4].ms / attention[3].ms) | f(".2f") }} 倍，却只有 PyTorch 默认后端的 {{ (attention[5].ms / attention[3].ms) | f(".2f") }} 倍；在这块 GPU 上，默认后端是 NVIDIA 的 cuDNN。两者都叫“SDPA”。智能体报告“超过了 SDPA”时，要问一句是哪一个。
#
# [^lag]: 我们还试过在一个 program 内部重叠：把每个分块的 $PV$ 推迟到下一个分块做 softmax 的时候。编译器确实把两者交错排开了，但并不比这一级快。至于让 warp 各司其职的 `warp_specialize=True`，Triton 3.6 没能用它编译出我们的循环。
#
# ### 用 CUDA 超过 cuDNN
#
# 在 Triton 里，谁等谁由编译器决定。有了第 8 章的那套 Hopper 零件，我们可以自己安排：一个 warp 取数，两个 warpgroup 各管 64 个 query。第 8 章里 `wgmma` 的两个操作数都在共享内存，其实第一个也可以来自寄存器。softmax 算出的权重本来就在寄存器里，排布又恰好符合 `wgmma` 的要求，所以完全不必经过共享内存。下面就是完整的一步。

# %%
IN_CUDA = "flash_attention/cuda_1_hopper.py"
excerpt(IN_CUDA, "for (int step = 1;", "scale_rows(out")

# %% [markdown] tags=["en"]
# `start` begins two products: this step's scores, and the *last* step's weights times their values. It waits only for the first, so a softmax always has a product running beside it. The last line skips the shrinking unless some row's peak has moved, and the peak moves only when a score exceeds it by 8 powers of 2. Any number near the maximum keeps the exponentials in range, so this is still exact. We owe this threshold to [FlashAttention-4](https://github.com/Dao-AILab/flash-attention/blob/main/flash_attn/cute/softmax.py), which uses it on Blackwell. Lastly, the blocks are persistent: one tile of queries' last product starts together with the next one's first.

# %% [markdown] tags=["zh"]
# `start` 一次发起两个矩阵乘法：这一步的分数，以及*上一步*的权重乘 value。它只等前一个算完，所以做 softmax 的时候，旁边总有一个乘法在跑。最后一行的意思是，只要没有哪一行的 `peak` 变过，就跳过缩放；而只有当某个分数比 `peak` 高出 8（以 2 为底）时，`peak` 才会更新。减去的数只要离最大值不远，指数就不会越界，所以结果依然是精确的。给缩放设阈值的做法来自 [FlashAttention-4](https://github.com/Dao-AILab/flash-attention/blob/main/flash_attn/cute/softmax.py) 的 Blackwell kernel。此外，线程块是持久化的：一块 query 的最后一次乘法，与下一块的第一次乘法一同发起。

# %%
if chip["hopper"]:
    rival = "flash_attention/triton_4_overlap.py"
    verdict = lab.bench("in_cuda", "flash_attention", IN_CUDA, against=rival, overrides=MAIN_SHAPE)
    assert verdict.passed and verdict.candidate_ms < verdict.side("rival").ms, verdict
    display(verdict)

# %% [markdown] tags=["en"]
# That is {{ (in_cuda.sides[1].ms / in_cuda.candidate_ms) | f(".2f") }} times the speed of our Triton kernel, and {{ in_cuda.speedup | f(".2f") }} times cuDNN's. At {{ (in_cuda.flops / in_cuda.candidate_ms / 1e9) | f(".0f") }} TFLOP/s, the softmax is nearly hidden.
#
# The kernel was made in a [workspace](../guide/workspace.md), and you can [step through the run](../guide/replay.md), guessing each result before you see it. Two of its steps are worth knowing. Making the warpgroups take turns, the idea that the last section seemed to call for, gained nothing by itself. And the first CUDA version was refused although its source was right: the compiler had put two live values in the same registers. No review of the code would have found that.
#
# ## A mixture of experts
#
# The other half of a transformer layer is an MLP: two products, called gate and up, then SwiGLU, then a product called down. A **mixture of experts** (MoE) has several such MLPs, the **experts**, and sends each token to only a few. A small **router** gives the token a score, or logit, for each expert. The token takes its top $k$, and adds up their outputs, weighted by the softmax of those $k$ logits.
#
# Ours has Mixtral's sizes: 8 experts, top 2, and MLPs that go from 4,096 numbers to 14,336 and back. Call a token with one of its choices a **pair**. The work is eight sets of GEMMs whose heights, the numbers of pairs, depend on the data.
#
# The obvious code loops over the experts, and picks out each one's tokens with `torch.where`. To size that result the host must wait for the GPU, and the GPU then waits for the host's next launch. A **grouped GEMM** does all the experts in one launch. A routing kernel writes each expert's pairs into a queue, and every tile takes its rows from one queue.
#
# {{ figure("moe_queues", "Tokens a to f each choose two experts. A tile uses one expert's weights, so every queue is padded to whole tiles: here 12 pairs take 16 rows.") }}
#
# The host never learns how long the queues are. It launches enough programs for the worst case, and each works out from the counts which tile is its own.

# %% [markdown] tags=["zh"]
# 它的速度是我们 Triton kernel 的 {{ (in_cuda.sides[1].ms / in_cuda.candidate_ms) | f(".2f") }} 倍，是 cuDNN 的 {{ in_cuda.speedup | f(".2f") }} 倍。算力达到 {{ (in_cuda.flops / in_cuda.candidate_ms / 1e9) | f(".0f") }} TFLOP/s，softmax 的时间几乎全被掩盖了。
#
# 这个 kernel 是在一个[工作区](../guide/workspace.md)里调出来的，你可以[逐步回放整个过程](../guide/replay.md)，每一步先猜结果再看答案。其中有两步值得一提。让两个 warpgroup 轮流使用 Tensor Core，看起来正是上一节所缺的，单独加上却毫无收益。而第一个 CUDA 版本的源码没有错，却被评测器拒绝了：编译器把两组还要用的值放进了同一批寄存器。这种问题，再怎么审查代码也发现不了。
#
# ## 混合专家
#
# Transformer 层的另一半是 MLP：先做 gate 和 up 两个矩阵乘法，经过 SwiGLU，再做一个叫 down 的矩阵乘法。**混合专家**（MoE）准备了好几个这样的 MLP，称为**专家**，每个 token 只交给其中少数几个。一个很小的**路由**网络为 token 给每个专家打分，即 logit；token 选出最高的 $k$ 个，以这 $k$ 个 logit 的 softmax 为权重，把它们的输出加起来。
#
# 我们采用 Mixtral 的规模：8 个专家选 2 个，MLP 从 4,096 维升到 14,336 维再降回来。把“一个 token 加上它的一个选择”称为一个**配对**。要做的就是八组 GEMM，而每组的行数，也就是配对数，取决于数据。
#
# 最直接的写法是遍历专家，用 `torch.where` 挑出各自的 token。可是为了知道结果有多大，主机必须等 GPU，随后 GPU 又要等主机启动下一个 kernel。**分组 GEMM** 只启动一次就算完所有专家：路由 kernel 把每个专家的配对写进一个队列，每个分块只从一个队列里取行。
#
# {{ figure("moe_queues", "token a 到 f 各选两个专家。一个分块只能用一个专家的权重，所以每个队列都要填充成整数个分块：图中 12 个配对占了 16 行。") }}
#
# 主机自始至终不知道队列有多长。它按最坏情况启动足够多的 program，每个 program 再根据计数，自己算出该负责哪个分块。

# %%
excerpt("fused_moe/triton_1_grouped.py", "# Find this program", "pairs = tl.load")

# %% [markdown] tags=["en"]
# From there on it is chapter 8's tiled GEMM, whose row addresses come out of the queue. A last kernel adds up each token's two results.
#
# The second rung fuses SwiGLU into the first product's epilogue. A tile takes half its columns from gate and the matching half from up, so neither ever reaches memory. The third wants the TMA, which moves rectangles and cannot follow a queue. So it pays for a copy that puts each expert's rows together, and then loads through descriptors.
#
# ### Predict, then measure
#
# Three things set the time: the rows that we multiply, padding included; the weights, which must be read however few rows use them; and the intermediates that a rung sends through memory. For the speed of multiplying, we time chapter 8's two kinds of kernel on one plain product of an expert's size. We try 4,096 tokens, as when a model reads a prompt, and 64, as when it generates the next token of 64 conversations.

# %% [markdown] tags=["zh"]
# 接下来就是第 8 章的分块 GEMM，只不过各行的地址来自队列。最后再用一个 kernel 把每个 token 的两份结果加起来。
#
# 第二级把 SwiGLU 融合进第一个矩阵乘法的 epilogue：分块的一半列取自 gate，另一半取自 up 中对应的列，两者都不必写入显存。第三级想用 TMA，但 TMA 只会搬矩形，不会按队列取数。于是它多花一次拷贝，把每个专家的行排到一起，再通过描述符加载。
#
# ### 先预测，再测量
#
# 耗时由三件事决定：参与乘法的行数（含填充）；权重，哪怕只有几行要用，也得完整读一遍；以及各级要经过显存的中间结果。乘法的速度，用第 8 章的两类 kernel 各做一次专家大小的普通矩阵乘法来测。我们试两种规模：4,096 个 token，相当于模型读入提示词；64 个 token，相当于同时为 64 段对话生成下一个 token。

# %%
hidden, experts, top = 4096, 8, 2
wide = 14336 if chip["gigabytes"] > 60 else 2048  # the judge holds many copies of the weights


def dense_tflops() -> list[float]:
    a = torch.randn(4096, hidden, device=lab.device, dtype=torch.bfloat16)
    b = torch.randn(hidden, wide, device=lab.device, dtype=torch.bfloat16)
    rungs = map(kernels.load, ["gemm/triton_2_grouped.py", "gemm/triton_3_descriptors.py"])
    return [2 * len(a) * b.numel() / lab.time(partial(rung, a, b)) / 1e9 for rung in rungs]


pointers, descriptors = lab.measure("dense", dense_tflops)
guesses, plans = {}, []
for tokens, block in ((4096, 128), (64, 64)):
    pairs = tokens * top
    chosen = torch.randn(100, tokens, experts).topk(top).indices  # a hundred routings
    counts = torch.nn.functional.one_hot(chosen, experts).sum((1, 2))
    rows = ((counts / block).ceil() * block).sum(1).mean().item()
    flops, weights_ms = 6 * rows * hidden * wide, moving(6 * experts * hidden * wide)
    # Beyond the products: a SwiGLU that reads two numbers and writes one; nothing; a copy of x.
    extras = [(pointers, 6 * pairs * wide), (pointers, 0), (descriptors, 4 * pairs * hidden)]
    guesses[tokens] = [max(flops / rate / 1e9, weights_ms) + moving(n) for rate, n in extras]
    plans.append({"padding": 1 - pairs / rows, "weights_ms": weights_ms})
    print(
        f"{tokens:4} tokens: {pairs} pairs in {rows:.0f} rows; "
        f"products {flops / descriptors / 1e9:.2f} ms, weights {weights_ms:.2f} ms"
    )
plans = lab.note("plans", plans)

# %% [markdown] tags=["en"]
# One layer, two different problems. With 4,096 tokens it is compute-bound, and padding is only {{ plans[0].padding | f(".0%") }} of the rows. With 64 tokens, padding is {{ plans[1].padding | f(".0%") }} of them, and it does not matter: the time goes on reading the weights, so we predict that no rung gains anything over the first. Here is the prompt, and then the generation step. PyTorch's bar is the obvious loop.

# %% [markdown] tags=["zh"]
# 同一个层，却是两道不同的题。4,096 个 token 时它是计算受限的，填充只占总行数的 {{ plans[0].padding | f(".0%") }}。64 个 token 时填充占到 {{ plans[1].padding | f(".0%") }}，却无关紧要：时间都花在读权重上，所以我们预测后两级相对第一级毫无收益。下面先测读提示词的规模，再测生成的规模。PyTorch 那根横条就是最直接的循环写法。

# %%
prompt = climb("moe_prompt", "fused_moe", guesses[4096], {}, intermediate=wide)

# %%
step = climb("moe_step", "fused_moe", guesses[64], {}, intermediate=wide, tokens=64)
assert step[2]["ms"] < prompt[2]["ms"]

# %% [markdown] tags=["en"]
# For the prompt, fusing SwiGLU gained {{ (moe_prompt[0].ms / moe_prompt[1].ms - 1) | f(".0%") }} against a predicted {{ (moe_prompt_predicted[0] / moe_prompt_predicted[1] - 1) | f(".0%") }}. Descriptors gained {{ (moe_prompt[1].ms / moe_prompt[2].ms - 1) | f(".0%") }} where we predicted next to nothing, since on the plain product pointers were about as fast: {{ dense[0] | f(".0f") }} TFLOP/s against {{ dense[1] | f(".0f") }}. It is the first two rungs that miss their diamonds. They gather scattered rows through a queue, which the plain product does not. That is the first suspect, though we have not timed it alone. The top rung's loop really is a plain GEMM's, and it does {{ moe_prompt[2].tflops | f(".0f") }} TFLOP/s of useful work.
#
# For the generation step, all three rungs sit near the {{ plans[1].weights_ms | f(".2f") }} ms that it takes to read the weights, and the top one is no longer the best. A ladder is climbed for one shape.
#
# The obvious loop takes {{ (moe_prompt[3].ms / moe_prompt[2].ms) | f(".1f") }} and {{ (moe_step[3].ms / moe_step[2].ms) | f(".1f") }} times as long as our top rung. But it waits for the GPU once for every expert, so it is a weak baseline. The [results page](../guide/results.md) has two stronger ones: a loop that waits only once, and PyTorch's own grouped GEMM.
#
# ## The payoff: a whole layer
#
# Nobody runs a kernel for its own sake. The library's `decoder_layer` problem is one layer of a model the size of Llama 3 8B, reading two prompts of 4,096 tokens. It is made of six operations, and we now have a kernel for each.

# %% [markdown] tags=["zh"]
# 读提示词时，融合 SwiGLU 提升了 {{ (moe_prompt[0].ms / moe_prompt[1].ms - 1) | f(".0%") }}，预测是 {{ (moe_prompt_predicted[0] / moe_prompt_predicted[1] - 1) | f(".0%") }}。描述符提升了 {{ (moe_prompt[1].ms / moe_prompt[2].ms - 1) | f(".0%") }}，我们却预测它几乎没有收益，因为在普通的矩阵乘法上，指针版本和描述符版本差不多快：{{ dense[0] | f(".0f") }} TFLOP/s 对 {{ dense[1] | f(".0f") }} TFLOP/s。偏离预测的其实是前两级：它们要按队列收集分散的行，普通的矩阵乘法没有这一步。这是头号嫌疑，不过我们没有单独测过。最高一级的循环才真正和普通 GEMM 一样，有效算力达到 {{ moe_prompt[2].tflops | f(".0f") }} TFLOP/s。
#
# 生成时，三级都贴着读一遍权重所需的 {{ plans[1].weights_ms | f(".2f") }} ms，最高一级也不再是最快的。各级的快慢次序，只对调优时用的形状成立。
#
# 两种规模下，最直接的循环写法耗时分别是最高一级的 {{ (moe_prompt[3].ms / moe_prompt[2].ms) | f(".1f") }} 倍和 {{ (moe_step[3].ms / moe_step[2].ms) | f(".1f") }} 倍。不过它每处理一个专家都要等一次 GPU，是个很弱的基线。[实测结果](../guide/results.md)页面上有两个更强的：只等一次的循环，以及 PyTorch 自带的分组 GEMM。
#
# ## 收获：完整的一层
#
# 没有人是为了 kernel 本身去运行 kernel 的。库里的 `decoder_layer` 这道题，是 Llama 3 8B 规模的模型中的一层，输入是两条各 4,096 个 token 的提示词。它由六种算子组成，而每一种我们现在都有自己的 kernel。

# %%
excerpt("decoder_layer/triton_1_library.py", "self.rmsnorm = ", ".view(shape)")

# %% [markdown] tags=["en"]
# `kernels.load` gives the top rung of an operator's Triton ladder as a module. The reference has the same `forward`, with PyTorch's operations in those six places.
#
# Each kernel has passed the judge alone, but that says nothing of the joints: attention now gets transposed views, and every kernel gets the last one's rounding errors. So we judge the whole, on the CPU at a small size if there is no GPU.

# %% [markdown] tags=["zh"]
# `kernels.load` 把某个算子的 Triton 阶梯的最高一级作为模块返回。参考实现的 `forward` 与此完全相同，只是这六处用的是 PyTorch 的算子。
#
# 每个 kernel 都单独通过了评测，但这不能说明衔接处没有问题：注意力现在拿到的是转置后的视图，每个 kernel 还要接收上一个的舍入误差。所以要把整层再评测一遍；没有 GPU 时，就在 CPU 上用小规模来做。

# %%
candidate = "decoder_layer/triton_1_library.py"
verdict = harness_min.check("decoder_layer", candidate, seed=0)
assert verdict.passed or not lab.triton, verdict
verdict

# %% [markdown] tags=["en"]
# ### Amdahl's law
#
# What will it gain? If operation $i$ takes a share $p_i$ of the time, and we make it $s_i$ times as fast, the whole gains
#
# $$\frac{1}{\sum_i p_i / s_i}.$$
#
# This is **Amdahl's law**. What we leave alone keeps its whole share, so a part that takes a tenth of the time can never give more than $1 / 0.9$.
#
# For the shares we profile the eager layer, with a pair of CUDA events around each call. For the speed-ups we time each operation apart, both ways, on the tensors that it really got. We do not run our layer yet.

# %% [markdown] tags=["zh"]
# ### Amdahl 定律
#
# 能快多少？如果算子 $i$ 占总耗时的比例是 $p_i$，而我们把它加速了 $s_i$ 倍，整体的加速比就是
#
# $$\frac{1}{\sum_i p_i / s_i}.$$
#
# 这就是 **Amdahl 定律**。没动过的部分一点也不会变少，所以只占十分之一耗时的部分，至多带来 $1 / 0.9$ 倍的加速。
#
# 占比来自对 eager 版本的性能分析：在每次调用前后各记录一个 CUDA 事件。加速比则把每种算子单独拿出来，用它实际收到的张量，两种实现各测一次。我们自己的那一层，先不计时。

# %%
OPERATIONS = ["gemm", "flash_attention", "swiglu", "rope", "rmsnorm", "add"]


@torch.no_grad()
def profile_layer() -> dict[str, dict[str, float]]:
    problem = Problem("decoder_layer").module
    with lab.device:
        layer, inputs = problem.Model(*problem.get_init_inputs()), problem.get_inputs()
    eager, calls = {name: getattr(layer, name) for name in OPERATIONS}, []

    def watched(name: str, *arguments):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        result = eager[name](*arguments)
        end.record()
        calls.append((name, arguments, start, end))
        return result

    for name in OPERATIONS:
        setattr(layer, name, partial(watched, name))
    lab.time(lambda: (calls.clear(), layer(*inputs)))  # keeps the last run, when all is warm
    spent, seen = defaultdict(float), defaultdict(list)
    for name, arguments, start, end in calls:
        spent[name] += start.elapsed_time(end)
        seen[name].append(arguments)

    def alone(operation, name: str) -> float:
        return lab.time(lambda: [operation(*arguments) for arguments in seen[name]])

    return {
        name: {
            "share": spent[name] / sum(spent.values()),
            "speedup": alone(eager[name], name) / alone(kernels.load(name), name),
        }
        for name in OPERATIONS
    }


profile = lab.measure("profile", profile_layer)
after = {name: row["share"] / row["speedup"] for name, row in profile.items()}
for name, row in profile.items():
    print(f"{name:16}{row['share']:6.1%} of eager's time, {row['speedup']:5.2f}x as fast")
amdahl = lab.note("amdahl", 1 / sum(after.values()))
print(f"predicted for the layer: {amdahl:.2f}x")

# %% [markdown] tags=["en"]
# Our RoPE is {{ profile.rope.speedup | f(".0f") }} times as fast as eager's string of fp32 temporaries, and yet the law promises the layer only {{ amdahl | f(".2f") }}x. The products are {{ profile.gemm.share | f(".0%") }} of the time, and cuBLAS was already at the roof. Even if everything else took no time, we would gain {{ (1 / profile.gemm.share) | f(".2f") }}x. Now we time the layer, against eager and against `torch.compile`. On Hopper we add a version in CUDA, which goes beyond swapping one operation at a time. It has the attention above, and does RoPE, SwiGLU and both sums in the epilogues of chapter 8's rung 13. We time it as it is, and as a **CUDA graph**: its launches are captured once, and one call of the driver then replays them all.

# %% [markdown] tags=["zh"]
# eager 的 RoPE 要产生一连串 fp32 临时张量，我们的速度是它的 {{ profile.rope.speedup | f(".0f") }} 倍；可是按 Amdahl 定律，整层只能快到 {{ amdahl | f(".2f") }} 倍。矩阵乘法占了 {{ profile.gemm.share | f(".0%") }} 的时间，而 cuBLAS 早已贴着硬件上限。就算其余部分完全不花时间，也只有 {{ (1 / profile.gemm.share) | f(".2f") }} 倍。现在给整层计时，与 eager 和 `torch.compile` 比较。在 Hopper 上再加一个 CUDA 版本，它不再是逐个替换算子：注意力用上面的 CUDA kernel，RoPE、SwiGLU 和两次残差相加则都放进第 8 章第 13 级的 epilogue 里。这个版本测两次：一次直接运行，一次做成 **CUDA Graph**，也就是先把各次启动捕获下来，以后只调用一次驱动就能全部重放。


# %%
def bench_layer() -> dict:
    fused = ["decoder_layer/cuda_1_epilogues.py", "decoder_layer/cuda_2_graph.py"]
    options = {"torch_compile": True, "against": fused * chip["hopper"], "overrides": MAIN_SHAPE}
    return harness_min.bench("decoder_layer", candidate, **options).to_dict()


verdict = Verdict.from_dict(lab.measure("layer_verdict", bench_layer))
assert verdict.passed, verdict
layer = {"graph" if "graph" in side.name else side.role: side.ms for side in verdict.sides}
lab.note("layer", layer)

_, axes = plt.subplots(figsize=(6, 3.8), layout="constrained")
ends = torch.zeros(2)
for name, row in profile.items():
    widths = layer["reference"] * torch.tensor([row["share"], after[name]])
    axes.barh(["eager", "Triton, predicted"], widths, left=ends, height=0.6, label=name)
    ends += widths
names = {"candidate": "Triton, measured", "compiled": "torch.compile"}
names |= {"rival": "CUDA, fused", "graph": "and as a graph"}
measured = {name: layer[role] for role, name in names.items() if role in layer}
axes.barh([*measured], [*measured.values()], height=0.6, fill=False, edgecolor="C5")
for row, ms in enumerate([*ends.tolist(), *measured.values()]):
    axes.annotate(f"{ms:.2f}", (ms, row), (6, 0), textcoords="offset points", va="center")
axes.set(title=f"decoder_layer, {lab.source}", xlabel="milliseconds")
axes.set(xlim=(0, 1.15 * max(*layer.values(), *ends.tolist())), ylim=(len(measured) + 1.5, -0.5))
axes.figure.legend(loc="outside lower center", ncols=3)
plt.show()

# %% [markdown] tags=["en"]
# We predicted {{ amdahl | f(".2f") }}x for the Triton layer, and measured {{ (layer.reference / layer.candidate) | f(".2f") }}x. The fused one gains {{ (layer.reference / layer.rival) | f(".2f") }}x. And `torch.compile` gains {{ (layer.reference / layer.compiled) | f(".2f") }}x from one line of code: it fuses the same memory-bound operations, and leaves the products to cuBLAS and attention to cuDNN.
#
# Before we take the credit, look at where the gain comes from. We wrote the reference too, and its RoPE is slow: it takes {{ profile.rope.share | f(".0%") }} of eager's time. By the same law, replacing RoPE alone would gain {{ (1 / (1 - profile.rope.share + profile.rope.share / profile.rope.speedup)) | f(".2f") }}x, which is nearly all that the Triton layer gained. Against a reference whose RoPE was already as fast as ours, the other five kernels together would gain {{ (amdahl * (1 - profile.rope.share + profile.rope.share / profile.rope.speedup)) | f(".2f") }}x. A speed-up says as much about the baseline as about the kernel.
#
# Amdahl's law adds up the GPU's work, and a layer also has the host's. The judge hides a millisecond of Python, and our wrappers, which build descriptors for launch after launch, can take longer than that. Then the GPU waits, and the bar grows with the slowness of the CPU: on the machines that we tried, the fused layer came out anywhere from a little behind `torch.compile` to a little ahead. When a call takes longer than its kernels add up to, `harness-min profile` says so.
#
# A graph takes that Python out of the call, at a price. It holds addresses, so ours copies the inputs in and the result out. Here it takes {{ layer.graph | f(".2f") }} ms against the plain version's {{ layer.rival | f(".2f") }}: this host kept up, so there was no wait to remove, and only the price shows. Reach for a graph once you have seen the GPU wait.
#
# That is the honest worth of three chapters on a standard layer: what the compiler gives, and at best a little more. Your own kernels pay where no library has gone, as with a new kind of attention, or a grouped product like the MoE's. [Chapter 10](10_compiler.md) looks at what the compiler writes, and where it can be beaten.
#
# !!! tip "The habit to keep"
#     Profile the model before you hand an agent a kernel. Ask for the operation with the most time to lose, name the strongest baseline and the shapes that you really run, and work out with Amdahl's law what success would be worth.
#
# ## Exercises
#
# All five are graded without a GPU. With one, the two Triton kernels also earn a speed grade.
#
# {{ exercises() }}
#
# ## Common mistakes
#
# - **Masking a score with 0.** Its weight is then $e^0$, not 0. The same goes for keys past the end, which a masked load turns into zeros.
# - **A row whose first tile is wholly masked.** Its peak is still $-\infty$, and $-\infty - (-\infty)$ is NaN. Our kernels are safe because every query sees key 0. With a sliding window or left padding, it does not.
# - **Counting the hidden half.** A causal kernel that is credited with $4n^2d$ FLOPs a head looks twice as fast as it is.
# - **Testing MoE only with even routing.** Try an expert with no tokens, one with all of them, and tied logits. A queue sized for the average drops tokens.
# - **Calling one GEMM an MoE kernel.** If the routing runs in Python outside the timer, the hard part was not measured.
#
# ## Check yourself
#
# ??? question "The sequence grows from 4,096 tokens to 8,192. What happens to attention's FLOPs, and to the least bytes that it moves?"
#     The FLOPs grow four times and the bytes twice, so it becomes still more compute-bound. FlashAttention removes the quadratic *memory*, not the quadratic work. The MLP's work only doubles, so attention's share of the layer grows too.
#
# ??? question "With a head size of 64, would you expect more TFLOP/s or fewer?"
#     Fewer. A tile has as many scores as before, so its softmax still takes about 1,536 cycles, but each product takes 512. The softmax is then most of the time, and there is less to overlap it with.
#
# ??? question "With 64 tokens, an agent offers to remove the padding and so save three quarters of the FLOPs. What will it gain?"
#     Next to nothing. The products already hide behind reading the weights. Only fewer bytes would help, such as 8-bit weights, and that is a different problem with a different tolerance.
#
# ??? question "A kernel takes 4% of a model's time. An agent makes it 10 times as fast, and reports that the model gained 1.3x. Do you believe it?"
#     No. The law allows $1 / (0.96 + 0.004)$, about 1.04. Either the profile missed something that the change also removed, such as a wait for the host, or the two runs did different work. Find out which.
#
# ## Further reading
#
# - The [FlashAttention repository](https://github.com/Dao-AILab/flash-attention) links the papers of each version. Its README draws the causal mask for unequal lengths.
# - [FlashAttention-3](https://huggingface.co/papers/2407.08608) is the source of the idea of overlapping the softmax with the products. It also gives loading to warps of its own, and uses fp8.
# - Triton's [fused attention tutorial](https://triton-lang.org/main/getting-started/tutorials/06-fused-attention.html) has a backward pass too, which our kernels lack.
# - [`torch.nn.functional.grouped_mm`](https://docs.pytorch.org/docs/main/generated/torch.nn.functional.grouped_mm.html) is PyTorch's grouped GEMM, and the baseline to try before you write one.

# %% [markdown] tags=["zh"]
# Triton 版本的预测是 {{ amdahl | f(".2f") }} 倍，实测是 {{ (layer.reference / layer.candidate) | f(".2f") }} 倍；融合版本是 {{ (layer.reference / layer.rival) | f(".2f") }} 倍。而 `torch.compile` 只用一行代码就得到 {{ (layer.reference / layer.compiled) | f(".2f") }} 倍：它融合的是同样那些访存受限的算子，矩阵乘法留给 cuBLAS，注意力留给 cuDNN。
#
# 先别急着记功，看看收益从哪里来。参考实现也是我们自己写的，其中的 RoPE 很慢，占了 eager 耗时的 {{ profile.rope.share | f(".0%") }}。同样按 Amdahl 定律，只换掉 RoPE 就有 {{ (1 / (1 - profile.rope.share + profile.rope.share / profile.rope.speedup)) | f(".2f") }} 倍，几乎就是 Triton 版本的全部收益。假如参考实现的 RoPE 本来就和我们的一样快，其余五个 kernel 合起来只有 {{ (amdahl * (1 - profile.rope.share + profile.rope.share / profile.rope.speedup)) | f(".2f") }} 倍。加速比高，可能是 kernel 快，也可能只是基线慢。
#
# Amdahl 定律只加总了 GPU 的工作，可一层里还有主机的工作。评测器能掩盖一毫秒的 Python 开销，而我们的封装代码每启动一次都要构造描述符，加起来可能不止这么久。这时 GPU 只好等着，CPU 越慢，横条就越长：在我们试过的几台机器上，融合版本有时略慢于 `torch.compile`，有时略快。如果一次调用比它的各个 kernel 加起来还久，`harness-min profile` 会指出来。
#
# CUDA Graph 能把这些 Python 开销移出调用，但也有代价：图里记的是地址，所以我们得把输入拷进去，再把结果拷出来。这里它用了 {{ layer.graph | f(".2f") }} ms，直接运行是 {{ layer.rival | f(".2f") }} ms：这台主机跟得上，没有等待可省，于是只剩下代价。先看到 GPU 在等，再考虑用 CUDA Graph。
#
# 实事求是地说，在一个标准的层上，三章功夫换来的收益和编译器给的差不多，至多再略快一点。自己写 kernel，真正划算的是库还没覆盖到的地方，比如一种新的注意力，或者 MoE 那样的分组乘法。[第 10 章](10_compiler.md)就来看编译器写了些什么，哪里可以胜过它。
#
# !!! tip "值得养成的习惯"
#     把 kernel 交给智能体之前，先对整个模型做性能分析。挑可省时间最多的算子，指明最强的基线和实际会用到的形状，再用 Amdahl 定律算一算：就算成功了，又值多少。
#
# ## 练习
#
# 五道题都不需要 GPU 就能评分。有 GPU 时，两道 Triton 题还会得到速度评级。
#
# {{ exercises() }}
#
# ## 常见错误
#
# - **用 0 来掩掉分数。** 这样它的权重是 $e^0$，而不是 0。超出末尾的 key 被带掩码的 load 读成全 0，也是同样的问题。
# - **某一行的第一个分块被整个掩掉。** 这时最大值仍是 $-\infty$，而 $-\infty - (-\infty)$ 是 NaN。我们的 kernel 没事，是因为每个 query 都能看到第 0 个 key；换成滑动窗口或左侧填充，就不成立了。
# - **把看不见的那一半也算进去。** 按每个头 $4n^2d$ 次 FLOP 给因果 kernel 记账，算出的速度是实际的两倍。
# - **只用均匀的路由测试 MoE。** 还要试试某个专家一个 token 都没有、某个专家拿到全部 token，以及 logit 并列的情况。按平均长度分配的队列会丢 token。
# - **把一个 GEMM 说成 MoE kernel。** 如果路由是在计时范围之外用 Python 做的，那么最难的部分根本没有测到。
#
# ## 自测
#
# ??? question "序列从 4,096 个 token 变成 8,192 个，注意力的 FLOP 数和最少要搬运的字节数各怎么变？"
#     FLOP 数变成 4 倍，字节数变成 2 倍，计算受限的程度更深了。FlashAttention 消除的是平方级的*显存占用*，不是平方级的计算量。MLP 的计算量只翻一倍，所以注意力在整层中的占比也会上升。
#
# ??? question "头维度改成 64，TFLOP/s 会升高还是降低？"
#     降低。一个分块里的分数个数没变，softmax 仍要约 1,536 个周期，每次矩阵乘法却只剩 512 个周期。softmax 成了大头，能与它重叠的计算也更少了。
#
# ??? question "64 个 token 时，智能体提议去掉填充，省下四分之三的 FLOP。能快多少？"
#     几乎不会变快，因为矩阵乘法本来就被读权重的时间盖住了。只有减少字节数才有用，例如改用 8 位权重，但那已经是另一道题，容差也不同。
#
# ??? question "某个 kernel 占模型耗时的 4%。智能体把它加速了 10 倍，并报告整个模型加速了 1.3 倍。你信吗？"
#     不信。按 Amdahl 定律，只能是 $1 / (0.96 + 0.004)$，约 1.04 倍。要么性能分析漏掉了某项恰好也被这次改动消除的开销，比如等待主机；要么两次运行做的根本不是同样的工作。要查清楚是哪一种。
#
# ## 延伸阅读
#
# - [FlashAttention 仓库](https://github.com/Dao-AILab/flash-attention)列出了各个版本的论文，README 里还画出了 query 与 key 长度不等时的因果掩码。
# - 让 softmax 与矩阵乘法重叠的思路来自 [FlashAttention-3](https://huggingface.co/papers/2407.08608)。它还用专门的 warp 负责加载，并支持 fp8。
# - Triton 的[融合注意力教程](https://triton-lang.org/main/getting-started/tutorials/06-fused-attention.html)包含反向传播，这是我们的 kernel 没有的。
# - [`torch.nn.functional.grouped_mm`](https://docs.pytorch.org/docs/main/generated/torch.nn.functional.grouped_mm.html) 是 PyTorch 自带的分组 GEMM，自己动手写之前，应该先试试这个基线。
