# %% [markdown] tags=["en"]
# # A whole model
#
# Nobody comes to you with a problem file. They come with a model, and it is slow. In this chapter we build a small transformer, and give it two kernels that the judge times at {{ outcomes.rms_norm | f(".1f") }} and {{ outcomes.rotate | f(".1f") }} times the speed of the PyTorch code that they replace. On an {{ gpu }}, the whole model gains {{ (after.long.eager / after.long.swapped) | f(".2f") }}x on a large batch. **Where does the rest go, and could we have known before we wrote a line?**
#
# We could. We shall find out who is waiting for whom, rank the model's operators by what each could gain, turn the best of them into problems, and put the kernels back. On the way we meet a kernel that passes its test and is wrong in the model.

# %% [markdown] tags=["zh"]
# # 整个模型
#
# 没有人会拿着一份题目文件来找你。他们带来的是一个模型，而且嫌它慢。本章我们搭一个小型 Transformer，给它换上两个 kernel。按评测器的计时，它们的速度分别是原来 PyTorch 代码的 {{ outcomes.rms_norm | f(".1f") }} 倍和 {{ outcomes.rotate | f(".1f") }} 倍；而在 {{ gpu }} 上，整个模型跑大 batch 时，速度只有原来的 {{ (after.long.eager / after.long.swapped) | f(".2f") }} 倍。**其余的收益去了哪里？动手之前能不能就算出来？**
#
# 能。我们先弄清究竟是谁在等谁，再按可能的收益给模型的算子排序，把最值得做的变成题目，最后把 kernel 装回去。途中还会遇到一个 kernel：它通过了测试，放进模型却是错的。

# %%
from harness_min.course.lab import Lab

lab = Lab("25_whole_model")
lab

# %% [markdown] tags=["en"]
# ## A model to speed up
#
# Here is a stack of Llama-like blocks, written the way that model libraries write them. A block here is one layer of the model, and has nothing to do with a block of threads. Each has two halves, and each half adds its result to `x`. The first is [attention](09_attention.md), with RoPE applied to its queries and keys. The second is an MLP. An RMSNorm comes before each. You met all of these parts in chapters [7](07_fusion.md) and 9, and need not remember their formulas: what matters here is how many small steps there are.

# %% [markdown] tags=["zh"]
# ## 一个等着加速的模型
#
# 下面是若干个 Llama 式的 block 叠在一起，写法和常见的模型库一样。这里的 block 指模型的一层，与线程块无关。每个 block 分前后两半，各自把结果加回 `x`：前一半是[注意力](09_attention.md)，query 和 key 要先经过 RoPE；后一半是 MLP。每一半的开头都有一个 RMSNorm。这些部件在[第 7 章](07_fusion.md)和第 9 章都出现过，公式不必记得，这里只需留意：细碎的步骤非常多。

# %%
import json
import statistics
import time
from pathlib import Path

import matplotlib.pyplot as plt
import torch
import torch.nn.functional as F
from torch import nn

import harness_min
from harness_min import model
from harness_min.course.listing import Listing

WIDTH, HEAD, BLOCKS = lab.size((1024, 64, 8), (32, 16, 2))


class RMSNorm(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.eps = nn.Parameter(torch.ones(WIDTH)), 1e-5

    def forward(self, x):
        wide = x.float()
        wide = wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + self.eps)
        return self.weight * wide.to(x.dtype)


def rotate(q, k, cos, sin):
    def turn(x):
        first, second = x.chunk(2, dim=-1)
        return x * cos + torch.cat([-second, first], dim=-1) * sin

    return turn(q), turn(k)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm_1, self.norm_2 = RMSNorm(), RMSNorm()
        self.q, self.k, self.v, self.o = (nn.Linear(WIDTH, WIDTH, bias=False) for _ in "qkvo")
        self.gate, self.up = (nn.Linear(WIDTH, 3 * WIDTH, bias=False) for _ in "gu")
        self.down = nn.Linear(3 * WIDTH, WIDTH, bias=False)

    def forward(self, x, cos, sin):
        y = self.norm_1(x)
        # From (batch, tokens, WIDTH) to (batch, heads, tokens, HEAD), as attention wants it.
        q, k, v = (f(y).unflatten(-1, (-1, HEAD)).transpose(1, 2) for f in (self.q, self.k, self.v))
        y = F.scaled_dot_product_attention(*rotate(q, k, cos, sin), v, is_causal=True)
        x = x + self.o(y.transpose(1, 2).flatten(2))
        y = self.norm_2(x)
        return x + self.down(F.silu(self.gate(y)) * self.up(y))


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList(Block() for _ in range(BLOCKS))

    def forward(self, x, cos, sin):
        for block in self.blocks:
            x = block(x, cos, sin)
        return x


def draw(batch, tokens):
    angles = torch.outer(torch.arange(tokens), 1e4 ** -torch.linspace(0, 1, HEAD // 2)).repeat(1, 2)
    inputs = torch.randn(batch, tokens, WIDTH), angles.cos()[None], angles.sin()[None]
    return tuple(x.to(lab.device, torch.float16) for x in inputs)


torch.manual_seed(0)
net = Transformer().to(lab.device, torch.float16).requires_grad_(False)
work = {"short": draw(*lab.size((1, 16), (1, 3))), "long": draw(*lab.size((16, 1024), (2, 5)))}
{name: tuple(net(*inputs).shape) for name, inputs in work.items()}

# %% [markdown] tags=["en"]
# On a GPU it has 8 blocks of width 1,024, and we give it two jobs. The **short** one is a single sequence of 16 tokens, like one turn of a chat. The **long** one is 16 sequences of 1,024 tokens, which is 1,024 times as much. On a CPU everything is tiny, and the times are recorded ones.
#
# ## Who is waiting for whom?
#
# So far we have mostly timed kernels with the GPU's own clock, and taken care to leave Python out. A model's user cannot leave it out. So we need two numbers. The **wall-clock time** runs from the call until the result is there. The **kernel time** is the sum of the times of all its kernels, which we read from a profiler's trace. If the two differ, the GPU was idle in between.

# %% [markdown] tags=["zh"]
# 在 GPU 上，它有 8 个 block，宽度为 1,024。我们交给它两种任务：**短任务**是一条 16 个 token 的序列，好比对话里的一句话；**长任务**是 16 条各含 1,024 个 token 的序列，token 数是前者的 1,024 倍。在 CPU 上，各个尺寸都很小，耗时则取自录制的结果。
#
# ## 是谁在等谁？
#
# 此前我们大多用 GPU 自己的时钟给 kernel 计时，还特意把 Python 的耗时排除在外。可模型的用户排除不了它。所以我们需要两个数。一个是**墙钟时间**：从发起调用到拿到结果。另一个是 **kernel 时间**：所有 kernel 的耗时之和，可以从 profiler 的记录里读出来。两者若有差距，差出来的那段时间 GPU 就是闲着的。


# %%
def wall_ms(call) -> float:
    """The median time from the call until the GPU has finished."""
    times = []
    with lab.alone():
        for _ in range(15):
            torch.cuda.synchronize()
            start = time.perf_counter()
            call()
            torch.cuda.synchronize()
            times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times)


# %% tags=["fold"] en="Trace a call with the profiler" zh="用 profiler 记录一次调用"
def trace(call) -> list[list[float]]:
    """For each kernel: when it was launched, when it began, and how long it ran, in µs."""
    with lab.alone(), torch.autograd.profiler.profile(use_device="cuda", use_kineto=True) as found:
        for _ in range(2):  # the profiler's first call is slow, so we keep the second
            call()
            torch.cuda.synchronize()
    found.export_chrome_trace("trace.json")
    events = json.loads(Path("trace.json").read_text(errors="replace"))["traceEvents"]
    launches = [e for e in events if e.get("cat") in ("cuda_runtime", "cuda_driver")]
    launched = {e["args"].get("correlation"): e["ts"] for e in launches}
    ran = [e for e in events if e.get("cat") == "kernel"]
    rows = sorted([launched[e["args"]["correlation"]], e["ts"], e["dur"]] for e in ran)
    rows = rows[len(rows) // 2 :]
    return [[round(a - rows[0][0], 1), round(b - rows[0][0], 1), round(c, 1)] for a, b, c in rows]


def two_clocks(inputs) -> dict:
    wall, rows = wall_ms(lambda: net(*inputs)), trace(lambda: net(*inputs))
    kernel_ms = sum(row[2] for row in rows) / 1000
    first_block = rows[: len(rows) // BLOCKS]
    return {"wall_ms": wall, "kernel_ms": kernel_ms, "launches": len(rows), "block": first_block}


# %%
clocks = lab.measure("clocks", lambda: {name: two_clocks(x) for name, x in work.items()})
for name, found in clocks.items():
    print(
        "{:6}{launches} kernels run for {kernel_ms:5.2f} ms of {wall_ms:5.2f} ms".format(
            name, **found
        )
    )

# %% [markdown] tags=["en"]
# PyTorch chooses its kernels by the shapes, so the two counts need not be equal. In the long job the GPU is busy for {{ (clocks.long.kernel_ms / clocks.long.wall_ms) | f(".0%") }} of the time. In the short one it is busy for {{ (clocks.short.kernel_ms / clocks.short.wall_ms) | f(".0%") }}. A **timeline** shows why. Here is the first block of each job. The upper row has a tick wherever the host, which is the CPU that runs Python, launches a kernel. The lower row shows when that kernel runs, and a thin line joins the two.

# %% [markdown] tags=["zh"]
# PyTorch 会按形状选用 kernel，所以两个 kernel 数不一定相等。跑长任务时，GPU 有 {{ (clocks.long.kernel_ms / clocks.long.wall_ms) | f(".0%") }} 的时间在干活；跑短任务时只有 {{ (clocks.short.kernel_ms / clocks.short.wall_ms) | f(".0%") }}。画一条**时间线**就能看出原因。下图是两种任务各自的第一个 block。主机（也就是运行 Python 的 CPU）每启动一个 kernel，上面一行就多一道刻线；下面一行是这个 kernel 实际运行的时段，两者用细线相连。

# %% tags=["fold"] en="Draw the timelines" zh="画出时间线"
figure, panels = plt.subplots(2, figsize=(6.4, 4.2), layout="constrained")
for axes, (name, found) in zip(panels, clocks.items(), strict=True):
    for number, (launch, start, length) in enumerate(found["block"]):
        axes.plot([launch, launch], [0.85, 1.15], color="C1", linewidth=1)
        axes.plot([launch, start], [0.85, 0.2], color="C5", linewidth=0.4)
        axes.barh(0, length, 0.4, start, color="C0", alpha=0.6 if number % 2 else 1)
    axes.set(title=f"{name} job, {lab.source}", yticks=[0, 1], yticklabels=["GPU", "host"])
panels[1].set_xlabel("microseconds")
plt.show()
assert clocks["short"]["kernel_ms"] < 0.7 * clocks["short"]["wall_ms"]

# %% [markdown] tags=["en"]
# A launch only puts a kernel in a queue, and the host goes on without waiting. In the short job the lines are upright, and the GPU's row is nearly empty: each kernel starts as soon as it is launched, and is over long before the next arrives. The long job's launches take about as long, and it too begins with gaps. But wherever its kernels outlast their launches, the lines lean to the right. There the host is ahead, kernels wait in the queue, and the GPU runs them back to back. The host carries that lead into the next block.[^profiler]
#
# [^profiler]: The profiler slows the host down, so these gaps are wider than they are without it. The wall-clock times above were taken with it off.
#
# ### Launch overhead
#
# What the host spends on each kernel is its **launch overhead**: Python, PyTorch's choice of a kernel, memory for the result, and the call to the driver. It hardly depends on the size of the tensors. Here it is {{ clocks.short.wall_ms | f(".2f") }} ms for {{ clocks.short.launches }} kernels, or {{ (1000 * clocks.short.wall_ms / clocks.short.launches) | f(".0f") }} µs each, while the short job's average kernel runs for {{ (1000 * clocks.short.kernel_ms / clocks.short.launches) | f(".1f") }} µs. The host and the GPU work at the same time, so the slower of the two sets the pace:
#
# $$\text{wall-clock time} \approx \max(\text{launches} \times \text{overhead},\ \text{kernel time})$$
#
# A job whose first term is the larger is **launch-bound**. Make all its kernels ten times as fast, and it takes just as long. What helps is fewer launches, or cheaper ones. The cheapest come from a **CUDA graph**, as in [chapter 24](24_serving.md#the-host-must-keep-out-of-the-way). It records a series of launches once, with their addresses, and replays them all with one call. The formula predicts that a graph brings the short job down to about its kernel time, and does next to nothing for the long one.

# %% [markdown] tags=["zh"]
# 启动一个 kernel 只是把它放进队列，主机并不等它，而是接着往下走。短任务的细线是竖直的，GPU 那一行几乎全空：每个 kernel 一启动就运行，跑完很久，下一个才到。长任务花在启动上的时间差不多，开头也有空隙；但只要 kernel 的运行时间超过启动它的时间，细线就向右倾斜。这说明主机跑到了前面，kernel 在排队，GPU 一个接一个地运行。主机领先的这一截，还会带进下一个 block。[^profiler]
#
# [^profiler]: profiler 会拖慢主机，所以图中的空隙比不开它时更宽。前面的墙钟时间是关掉 profiler 测的。
#
# ### 启动开销
#
# 主机为每个 kernel 花掉的时间叫**启动开销**：执行 Python、由 PyTorch 选出 kernel、给结果分配显存、调用驱动。它和张量大小几乎无关。这里 {{ clocks.short.launches }} 个 kernel 一共花了 {{ clocks.short.wall_ms | f(".2f") }} ms，平均每个 {{ (1000 * clocks.short.wall_ms / clocks.short.launches) | f(".0f") }} µs，而短任务里的 kernel 平均只运行 {{ (1000 * clocks.short.kernel_ms / clocks.short.launches) | f(".1f") }} µs。主机和 GPU 是同时工作的，快慢由较慢的一方决定：
#
# $$\text{墙钟时间} \approx \max(\text{启动次数} \times \text{启动开销},\ \text{kernel 时间})$$
#
# 前一项更大时，就说这个任务是**启动受限**的：哪怕所有 kernel 都快十倍，总耗时也不变。有用的办法只有少启动，或者降低每次启动的开销。开销最低的是[第 24 章](24_serving.md#别让主机拖后腿)用过的 **CUDA Graph**：把一串启动连同地址录下来，以后调用一次就能全部重放。按上面的公式，用了它，短任务应该降到 kernel 时间附近，长任务则几乎不变。


# %%
def as_graph(inputs):
    """Record one call. Replaying it reads the same input tensors, and writes the same output."""
    net(*inputs)  # anything that is set up on first use must be set up before the recording
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        net(*inputs)
    return graph.replay


graphed = lab.measure("graphed", lambda: {name: wall_ms(as_graph(x)) for name, x in work.items()})
for name, ms in graphed.items():
    print(f"{name:6}{clocks[name]['wall_ms']:6.2f} ms, and as a graph {ms:6.2f} ms")
assert graphed["short"] < clocks["short"]["wall_ms"]

# %% [markdown] tags=["en"]
# The short job became {{ (clocks.short.wall_ms / graphed.short) | f(".1f") }} times as fast, and we have not touched a kernel. The long one gained {{ (clocks.long.wall_ms / graphed.long - 1) | f(".0%") }}. So always compare the two clocks first. Only once the GPU is the one that everybody waits for is it worth asking which of its kernels to improve.
#
# ## What could each operator gain?
#
# `model.capture` runs the model on real inputs, and writes down the torch calls inside every module, and inside every function that a module calls by name. Calls that compute the same thing count as one **operator**: our 16 norms are one, for instance. It times each operator's kernels. It also works out their floor, as in [chapter 3](03_gpu.md): the time that one ideal kernel would need to move the operator's inputs and outputs, or to do its arithmetic, whichever is longer.
#
# By default it then makes a workspace for every operator that has at least 0.5% of the time. To keep this chapter quick we ask for two. We give it both jobs, each as a pair of positional and keyword arguments.

# %% [markdown] tags=["zh"]
# 一个 kernel 都没改，短任务的速度就到了原来的 {{ (clocks.short.wall_ms / graphed.short) | f(".1f") }} 倍；长任务只快了 {{ (clocks.long.wall_ms / graphed.long - 1) | f(".0%") }}。所以第一步永远是比较这两个时间。确认瓶颈在 GPU 之后，才值得去问该改进哪个 kernel。
#
# ## 每个算子最多有多少收益？
#
# `model.capture` 用真实输入运行模型，记下每个模块内部的 torch 调用；模块按名字调用的函数也一样。计算内容相同的调用算作同一个**算子**，比如我们的 16 个 norm 就是一个算子。它给每个算子的 kernel 计时，还会像[第 3 章](03_gpu.md)那样算出耗时下限：一个理想的 kernel 搬运该算子的输入输出、完成它的运算，两者中较长的那个时间。
#
# 默认情况下，它会为耗时占比不低于 0.5% 的每个算子建一个工作区。为了让本章跑得快些，我们只要其中两个。两种任务都传给它，每种写成一对位置参数和关键字参数。

# %%
calls = [(inputs, {}) for inputs in work.values()]
captured = model.capture(net, calls=calls, out="kernels", only=["rms_norm", "rotate"])
captured

# %% tags=["fold"] en="Keep the figures that the text quotes" zh="保存正文引用的数字"
table = lab.measure(
    "table", lambda: {o.name: {"share": o.share, "best": o.best_case} for o in captured.operators}
)
gains = [1 - 1 / table[name]["best"] for name in ("rms_norm", "rotate")]
ceiling = lab.note("ceiling", 1 / (1 - sum(gains)))
print(f"With both at their floors, the kernels would be {ceiling:.2f} times as fast.")

# %% [markdown] tags=["en"]
# Without a GPU, your table is modelled from bytes and FLOPs and says so; the figures in the text are the {{ gpu }}'s. The table adds up both jobs, so nearly all of its time is the long one's. Read the row for `rms_norm`. Its 32 calls are our 16 norms at two shapes. It has {{ table.rms_norm.share | f(".0%") }} of the kernel time. "Of roofline" is its floor over its time, and is low because eager PyTorch runs a norm as 8 kernels, most of which pass the whole tensor through memory.
#
# "Best case" comes from **Amdahl's law**, which you met in [chapter 9](09_attention.md#amdahls-law). If a part has a share $p$ of the time and becomes $s$ times as fast, the rest still takes $1 - p$, so the whole gains
#
# $$\frac{1}{(1 - p) + p / s}.$$
#
# Even a norm that took no time at all would give only $1 / (1 - p)$, which is {{ (1 / (1 - table.rms_norm.share)) | f(".2f") }}. A norm at its floor gives the **best case** in the table, {{ table.rms_norm.best | f(".2f") }}x. Now look at `linear`. It has {{ table.linear.share | f(".0%") }} of the time, and a profiler would draw your eye to it. But it is close to its floor already, so its best case is {{ table.linear.best | f(".2f") }}x, for the hardest kernel of all to write. Rank by the time that can be *saved*, and not by the time that is spent.
#
# Two warnings about adding rows up. `block` contains the other operators, so its share overlaps theirs, and its best case would take one ideal kernel for the whole block. And speed-ups do not add, but saved times do. At its floor `rms_norm` saves {{ (1 - 1 / table.rms_norm.best) | f(".1%") }} of the model's time, and `rotate` {{ (1 - 1 / table.rotate.best) | f(".1%") }}. That leaves {{ (1 / ceiling) | f(".1%") }}, so the model would gain {{ ceiling | f(".2f") }}x. That is our prediction's ceiling, and we have it before writing any kernel.
#
# ## The problem that the model really poses
#
# Each workspace is of the kind that you hand to an agent in [chapter 18](18_your_harness.md). Here is the problem that `capture` wrote for `rotate`. It needs nothing but torch, and holds none of the model's weights or data.

# %% [markdown] tags=["zh"]
# 没有 GPU 时，你看到的表格是按字节数和 FLOP 数估算的，表头会注明；正文里的数字来自 {{ gpu }}。表里是两种任务的合计，所以耗时几乎都来自长任务。先看 `rms_norm` 这一行：32 次调用，就是 16 个 norm 在两种形状上各跑一次。它占 kernel 时间的 {{ table.rms_norm.share | f(".0%") }}。“Roofline 达成率”（Of roofline）是耗时下限与实际耗时之比。这个比值很低，因为 eager 模式的 PyTorch 把一次 norm 拆成 8 个 kernel，整个张量要在显存里来回好几趟。
#
# “最好情况”（Best case）一列来自[第 9 章](09_attention.md#amdahl-定律)讲过的 **Amdahl 定律**。某一部分占总耗时的比例为 $p$，速度变成 $s$ 倍，其余部分仍要花 $1 - p$，所以整体的加速比是
#
# $$\frac{1}{(1 - p) + p / s}.$$
#
# 就算 norm 完全不花时间，也只能得到 $1 / (1 - p)$，即 {{ (1 / (1 - table.rms_norm.share)) | f(".2f") }} 倍。norm 达到下限时的结果，就是表中的**最好情况**：{{ table.rms_norm.best | f(".2f") }} 倍。再看 `linear`：它占了 {{ table.linear.share | f(".0%") }} 的时间，在 profiler 里很显眼，但它离下限已经不远，最好情况只有 {{ table.linear.best | f(".2f") }} 倍，偏偏又是最难写的 kernel。排序要看能*省下*多少时间，而不是花了多少时间。
#
# 把几行合起来算时要注意两点。第一，`block` 包含其他算子，占比和它们是重叠的；要达到它的最好情况，得把整个 block 写成一个理想的 kernel。第二，加速比不能相加，省下的时间才可以。达到下限时，`rms_norm` 省下模型耗时的 {{ (1 - 1 / table.rms_norm.best) | f(".1%") }}，`rotate` 省下 {{ (1 - 1 / table.rotate.best) | f(".1%") }}，还剩 {{ (1 / ceiling) | f(".1%") }}，所以加速比是 {{ ceiling | f(".2f") }}。这就是我们预测的上限，而此时一个 kernel 都还没写。
#
# ## 从模型里捕获的题目
#
# 这里的工作区，和[第 18 章](18_your_harness.md)交给智能体的是同一种。下面是 `capture` 为 `rotate` 写出的题目。它只依赖 torch，不含模型的任何权重或数据。

# %%
problem = Path("kernels/rotate/solution/model.py")
Listing(problem.read_text(), "python")

# %% [markdown] tags=["en"]
# `timed_shapes` has both of our jobs, so a kernel is checked and timed on each. The inputs are random, with the spread that the real ones had. And `q` and `k` are drawn in one shape and then *permuted*. Why?
#
# ### The stride bug
#
# Look back at the block. A linear layer writes `q` token by token, with all of a token's heads side by side. Then `transpose(1, 2)` makes it `(batch, heads, tokens, HEAD)` without moving anything. As [chapter 6](06_memory_bound.md) showed, that is a view: only its strides change.
#
# {{ figure("head_strides", "Two heads and three tokens. Both tensors have the same shape. The second row in memory is head 0 of token 1 in one of them, and head 1 of token 0 in the other.") }}
#
# Someone who writes the problem by hand prints `q.shape`, and types `torch.randn` of that shape. The result is contiguous, and an agent that is tested on it may well write this kernel. It takes row number `row` to begin at `row * HEAD`.

# %% [markdown] tags=["zh"]
# `timed_shapes` 里有我们的两种任务，kernel 在每一种上都要接受检查和计时。输入是随机数，标准差与真实输入相同。另外，`q` 和 `k` 是先按一种形状生成，再做 *permute* 的。这是为什么？
#
# ### 步长引发的 bug
#
# 回头看看 block 的代码。线性层是按 token 写出 `q` 的，同一个 token 的各个头紧挨在一起。随后 `transpose(1, 2)` 把它变成 `(batch, heads, tokens, HEAD)`，却不搬动任何数据。[第 6 章](06_memory_bound.md)讲过，这是一个视图，变的只有步长。
#
# {{ figure("head_strides", "以 2 个头、3 个 token 为例。两个张量形状相同，但内存里的第二行，在一个张量里是 token 1 的头 0，在另一个里却是 token 0 的头 1。") }}
#
# 手写题目的人通常会打印 `q.shape`，再照着这个形状写一句 `torch.randn`。这样得到的张量是连续的，在它上面接受测试的智能体很可能写出下面这个 kernel：它认定第 `row` 行从 `row * HEAD` 开始。

# %%
# %%writefile careless.py
import torch
import triton
import triton.language as tl


@triton.jit
def turn(x_ptr, cos_ptr, sin_ptr, out_ptr, tokens, HEAD: tl.constexpr):
    row, col = tl.program_id(0), tl.arange(0, HEAD)  # a row is one head of one token
    x = tl.load(x_ptr + row * HEAD + col).to(tl.float32)
    partner = tl.load(x_ptr + row * HEAD + (col + HEAD // 2) % HEAD).to(tl.float32)
    cos = tl.load(cos_ptr + row % tokens * HEAD + col)
    sin = tl.load(sin_ptr + row % tokens * HEAD + col)
    tl.store(
        out_ptr + row * HEAD + col, x * cos + tl.where(col < HEAD // 2, -partner, partner) * sin
    )


class ModelNew(torch.nn.Module):
    def forward(self, q, k, cos, sin):
        results = q.new_empty(q.shape), k.new_empty(k.shape)
        for x, out in zip((q, k), results, strict=True):
            turn[(x.shape[:3].numel(),)](x, cos, sin, out, x.shape[2], x.shape[3])
        return results


# %% [markdown] tags=["en"]
# We judge it twice: on a problem with the right shapes and contiguous inputs, and on the captured one. `as_declared=True` makes the judge try only what each problem declares, as an ordinary test would.

# %% [markdown] tags=["zh"]
# 我们评测它两次：一次用形状正确、输入连续的题目，一次用捕获到的题目。`as_declared=True` 让评测器只尝试题目声明过的情形，和普通的测试一样。

# %%
by_hand = problem.read_text().replace("return [q, k,", "return [q.contiguous(), k.contiguous(),")
Path("by_hand.py").write_text(by_hand)
verdicts = [
    harness_min.check(file, "careless.py", as_declared=True, seed=0)
    for file in ("by_hand.py", problem)
]
assert not lab.triton or [verdict.reason for verdict in verdicts] == ["ok", "wrong_values"]
print("On contiguous inputs:", verdicts[0].status)
print("On the captured problem:", verdicts[1].status, verdicts[1].message, sep="\n")

# %% [markdown] tags=["en"]
# In the model this kernel would raise no error and read nothing out of bounds. It would hand attention rows that belong to other heads and tokens, turned by the wrong angles. They look like any other numbers, and the model would just get worse.
#
# Left to its defaults, our judge also tries other layouts, and would have caught this. But the quick mend is then `q.contiguous()`, which costs nothing on the hand-written problem. In the model it is a copy, which doubles the bytes that the kernel moves. Only a problem with the real strides charges for that, and rewards a kernel that follows them.
#
# ## Put the kernels back
#
# This is where an agent would go to work, with `harness-min optimize kernels/rotate`. We need none, since `capture` found a kernel in the library for each of our two problems, had the judge pass it, and made it the workspace's starting point. That is the table's last column.
#
# `model.apply` takes the best kernel of each workspace, and swaps it in wherever the model makes a call that the problem stands for.

# %% [markdown] tags=["zh"]
# 放进模型，这个 kernel 既不报错，也不越界。它交给注意力的行其实属于别的头、别的 token，旋转的角度也不对，可数值看上去很正常，模型就这样悄悄变差了。
#
# 按默认设置，我们的评测器还会尝试别的布局，本来也能抓到这个错误。但那时最省事的改法是加一句 `q.contiguous()`。它在手写的题目上不花任何代价，到了模型里却是一次拷贝，搬运的字节数因此翻倍。只有带着真实步长的题目才会把这笔账算上，让按步长访问的 kernel 胜出。
#
# ## 把 kernel 装回去
#
# 到这一步，本该让智能体开工了：`harness-min optimize kernels/rotate`。这次用不着，因为 `capture` 已经在 kernel 库里为两道题目各找到一个实现，经评测器通过后，设为工作区的起点。表格的最后一列说的就是这件事。
#
# `model.apply` 取出每个工作区里最好的 kernel；模型里凡是与题目相符的调用，都换成它。

# %%
swapped = model.apply(net, "kernels")
assert not lab.triton or all(outcome.swapped for outcome in swapped.outcomes)
swapped

# %% [markdown] tags=["en"]
# "Speed-up" is the judge's figure for the operator alone. "Places" counts what was replaced: 16 norm modules, and the one function `rotate`, which every block calls.
#
# The last line is a second check. A kernel that is right on random inputs could still upset the model, so `apply` compares the model's outputs too. They will not be equal, since the new kernels round differently. How far apart may they be?
#
# A fixed tolerance would be too tight for one model and too loose for another, because rounding errors grow from layer to layer. So we use the idea of [chapter 5](05_judging.md) again, and ask the original. `apply` runs it in fp16 as it is, and once more in fp32. The distance between those two is the model's own rounding error, and the swapped model may be up to 4 times as far from the fp32 run. The last line gives the swapped model's distance, and then that limit. If it is over the limit, the kernels are added one at a time, and the one at fault is named and left out.
#
# One more rule keeps the swap safe. A kernel gets only the calls that it was verified on: the same shapes, strides and types. Any other call goes to the original code, so a new sequence length is never wrong, and never faster either. Capture the sizes that you will run.
#
# ### Predict, then measure
#
# The long job is nearly all kernel time, so it should gain a little less than our ceiling of {{ ceiling | f(".2f") }}x. The short job depends on launches. A norm's 8 become one, and so do the 10 of `rotate`, which removes more than half of a block's launches. But a swapped call checks its inputs and launches its kernel from Python, which costs the host many times what one of PyTorch's own launches does. So we expect little, or even a loss, until a graph takes the host out of it.

# %% [markdown] tags=["zh"]
# “加速比”（Speed-up）是评测器对这个算子单独测得的加速比。再看“替换处数”（Places）：norm 有 16 个模块，`rotate` 则是所有 block 共用的一个函数。
#
# 最后一行是另一道检查。在随机输入上正确的 kernel，仍有可能把模型带偏，所以 `apply` 还要比较整个模型的输出。新 kernel 的舍入方式不同，输出不会完全相等。那么差多少算正常？
#
# 舍入误差会逐层累积，固定的容差对这个模型太紧，对那个模型又太松。于是我们再用一次[第 5 章](05_judging.md)的办法：以原模型自身的误差为准。`apply` 先照原样用 fp16 跑一遍，再用 fp32 跑一遍，两次结果的距离就是模型自身的舍入误差。替换后的模型与 fp32 结果的距离，最多可以是它的 4 倍。最后一行的两个数，就是实际的距离和这个上限。一旦超出，就把 kernel 逐个加入重试，找出有问题的那个，点名并排除。
#
# 还有一条规则保证替换是安全的：kernel 只接手验证过的调用，形状、步长、类型都要相同。其他调用仍走原来的代码。所以换一个序列长度，结果不会错，但也不会变快。实际要跑哪些尺寸，就捕获哪些尺寸。
#
# ### 先预测，再测量
#
# 长任务的耗时几乎全是 kernel 时间，加速比应该略低于 {{ ceiling | f(".2f") }} 倍的上限。短任务则取决于启动次数：每个 norm 从 8 次减到 1 次，`rotate` 从 10 次减到 1 次，一个 block 的启动减少了一半以上。不过替换后的调用要在 Python 里检查输入、发起启动，主机为此花的时间是 PyTorch 自己启动一次的许多倍。所以在用 CUDA Graph 去掉主机开销之前，收益不会大，甚至可能变慢。


# %%
def time_both_ways() -> dict:
    return {name: (wall_ms(lambda x=x: net(*x)), wall_ms(as_graph(x))) for name, x in work.items()}


def before_and_after() -> dict:
    new = time_both_ways()
    swapped.undo()
    old = time_both_ways()
    keys = ("eager", "graph", "swapped", "swapped_graph")
    return {name: dict(zip(keys, old[name] + new[name], strict=True)) for name in work}


outcomes = lab.measure("outcomes", lambda: {o.workspace: o.speedup for o in swapped.outcomes})
after = lab.measure("after", before_and_after)

# %% tags=["fold"] en="Plot the times" zh="画出耗时"
labels = ["original", "original, graph", "swapped", "swapped, graph"]
figure, panels = plt.subplots(2, figsize=(6, 4.4), layout="constrained")
for axes, (name, times) in zip(panels, after.items(), strict=True):
    bars = axes.barh(labels, list(times.values()), color=["C5", "C5", "C0", "C0"], height=0.6)
    axes.bar_label(bars, fmt="%.2f", padding=4)
    axes.set(title=f"{name} job, {lab.source}", xlim=(0, 1.15 * max(times.values())))
    axes.invert_yaxis()
panels[1].set_xlabel("milliseconds")
plt.show()
assert after["long"]["swapped"] < after["long"]["eager"]
assert after["short"]["swapped_graph"] < after["short"]["eager"]

# %% [markdown] tags=["en"]
# The long job gained {{ (after.long.eager / after.long.swapped) | f(".2f") }}x, against a ceiling of {{ ceiling | f(".2f") }}x. That answers our question. The rest of the kernels' speed-up was never there to be had: it applied to {{ (table.rms_norm.share + table.rotate.share) | f(".0%") }} of the time, and the table told us so beforehand.
#
# For the short job, the kernels alone gave {{ (after.short.eager / after.short.swapped) | f(".2f") }}x, which is a loss: the swapped calls cost the host more than all the launches that they replaced. The graph alone gave {{ (after.short.eager / after.short.graph) | f(".1f") }}x, and the two together {{ (after.short.eager / after.short.swapped_graph) | f(".1f") }}x.[^host] So once the host is out of the way, the same two kernels are worth {{ (after.short.graph / after.short.swapped_graph) | f(".1f") }}x. The long job's ceiling does not apply here. With so few bytes to move, the gain comes from running fewer kernels, since even the smallest takes about a microsecond.
#
# [^host]: The original took {{ after.short.eager | f(".2f") }} ms here, and {{ clocks.short.wall_ms | f(".2f") }} ms at the start of the chapter, so the graph's gain differs too. A launch-bound time measures the host, whose speed varies far more than the GPU's.
#
# !!! tip "The habit to keep"
#     Before you ask an agent for a kernel, answer three questions. Is the GPU busy, or is it waiting for the host? What would the model gain if this operator reached its floor? Does the problem have the model's real shapes, types and strides? Afterwards, believe only the whole model's outputs and the wall clock.
#
# ## When the easy gains are gone
#
# We raced eager PyTorch, which is the easy opponent. `torch.compile` ([chapter 10](10_compiler.md)) fuses a norm by itself, and can add the graph too. It cannot fuse across one of our kernels, so small swaps can even make a compiled model slower. `swapped.time()` therefore times the original and the swapped model, each with and without the compiler. To beat the compiler you must join what it leaves apart. That is what a row such as `block` is for, and here are two cases.
#
# **A whole layer, for decoding.** As [chapter 24](24_serving.md) showed, a language model writes one token at a time, and for each it reads every weight once. The floor is then the weights' bytes over the bandwidth, and each gap between two kernels is time in which memory is idle. The library's `llama_decode` does a layer in six launches, by doing each norm, activation and residual sum inside the matrix product next to it. On Hopper, each of them also starts while the one before is finishing, and fetches its weights, which do not depend on that one's result. This is called **programmatic dependent launch**. On a model of Llama 3.2 1B's shape, the swapped model decodes {{ whole_model("decode").speedup | f(".2f") }} times as fast as `torch.compile` with CUDA graphs ([the measurement](../guide/results.md#a-whole-model)).
#
# **The last layer with its loss, for training.** That layer gives every token a score for every word of the vocabulary. For 8,192 tokens and 128,256 words, those **logits** take 2.1 GB in bf16, and the loss makes fp32 copies of them. `capture` offers the pair as one operator, so that the kernel of [chapter 22](22_backward.md#the-loss-never-keep-the-logits) can work through the tokens a part at a time, and never hold all the logits. With the layers swapped too, the same model trains {{ whole_model("train").speedup | f(".2f") }} times as fast as with Liger's kernels, in less memory. Why so much less of a gain than in decoding? It is Amdahl's law again. With 8,192 tokens, most of a step is large matrix products, and the libraries already run those near the GPU's peak.
#
# [Speed up your own model](../guide/own-model.md) has the steps for a model of your own.
#
# ## Exercises
#
# All of them run on a laptop.
#
# {{ exercises() }}
#
# ## Common mistakes
#
# - **Tuning kernels in a launch-bound model.** Compare the kernel time with the wall clock first.
# - **Starting with the top row of a profile.** The largest operator is often the one that is closest to its floor.
# - **Copying a shape, and not the strides.** `transpose`, `chunk` and slices all give views, and models are full of them.
# - **Comparing generated text.** One rounding error can flip a close choice of token, and everything after it then differs. Compare logits, for the same input tokens.
# - **Reporting a gain over eager PyTorch alone.** Your users can have `torch.compile` and a CUDA graph for one line of code.
#
# ## Check yourself
#
# ??? question "An operator has 10% of the time, and an agent makes it 5 times as fast. Another has 60%, and becomes 1.2 times as fast. Which matters more?"
#     The second. The first saves 10% − 2% = 8% of the time, and the second 60% − 50% = 10%. Together they give 1 / 0.82, which is 1.22x.
#
# ??? question "A step launches 400 kernels, at 10 µs of overhead each, and they run for 1.5 ms in all. What do you gain by halving every kernel's time? And by fusing them into 100 kernels with the same total?"
#     The host needs 4 ms, so halving the kernels gains nothing. With 100 launches it needs 1 ms, the GPU's 1.5 ms sets the pace, and the step is about 2.7 times as fast. Only now would faster kernels show.
#
# ??? question "The careless kernel would be right in this model for a single token. Why?"
#     With one token, the axis of tokens has one element, so swapping it with the axis of heads changes no address. A test that only decodes one token at a time would pass, and the prompt would go wrong. That is why you capture both a prompt and a step of decoding.
#
# ??? question "After `apply`, you run a batch of another size, and it is no faster. Is something broken?"
#     No. The judge verified the kernels at the captured shapes only, so other calls go to the original. Capture that size too.
#
# ## Further reading
#
# - [Liger Kernel](https://github.com/linkedin/Liger-Kernel) patches hand-written Triton kernels into Hugging Face models. Its convergence tests train a small model both ways, and compare every loss.
# - [FlashInfer-Bench](https://github.com/flashinfer-ai/flashinfer-bench) records a serving system's real calls as problems, and sends each call to the fastest kernel that was verified for it.

# %% [markdown] tags=["zh"]
# 长任务的加速比是 {{ (after.long.eager / after.long.swapped) | f(".2f") }}，上限是 {{ ceiling | f(".2f") }}。开头的问题有了答案：其余的收益本来就不存在。kernel 的加速只作用于 {{ (table.rms_norm.share + table.rotate.share) | f(".0%") }} 的耗时，而那张表事先就告诉了我们。
#
# 对短任务来说，只换 kernel 是 {{ (after.short.eager / after.short.swapped) | f(".2f") }} 倍，反而变慢了：替换后的调用给主机带来的开销，比省掉的那些启动加起来还多。只用 CUDA Graph 是 {{ (after.short.eager / after.short.graph) | f(".1f") }} 倍，两者一起是 {{ (after.short.eager / after.short.swapped_graph) | f(".1f") }} 倍。[^host]可见去掉主机开销之后，同样两个 kernel 能带来 {{ (after.short.graph / after.short.swapped_graph) | f(".1f") }} 倍的加速。长任务的上限在这里不适用：要搬运的字节很少，收益来自 kernel 个数的减少，因为再小的 kernel 也要运行 1 微秒左右。
#
# [^host]: 原模型这次耗时 {{ after.short.eager | f(".2f") }} ms，本章开头测得的是 {{ clocks.short.wall_ms | f(".2f") }} ms，所以 CUDA Graph 的加速比也前后不同。启动受限时，测到的其实是主机的速度，而它的波动比 GPU 大得多。
#
# !!! tip "值得养成的习惯"
#     让智能体写 kernel 之前，先回答三个问题：GPU 是在忙，还是在等主机？这个算子达到下限，模型能快多少？题目里的形状、类型和步长是不是模型里真实的那些？写完之后，只相信整个模型的输出和墙钟时间。
#
# ## 容易的收益拿完之后
#
# 刚才的对手是 eager 模式的 PyTorch，要赢它不难。`torch.compile`（见[第 10 章](10_compiler.md)）自己就会融合 norm，还能顺带用上 CUDA Graph。它没法跨过我们的 kernel 做融合，所以零碎的替换甚至会让编译后的模型变慢。正因如此，`swapped.time()` 会把原模型和替换后的模型在 eager 和编译两种模式下各测一遍。想超过编译器，就得融合它没有融合的部分，表里 `block` 这样的行就是为此准备的。下面是两个例子。
#
# **解码：一整层。** [第 24 章](24_serving.md)讲过，语言模型一次生成一个 token，每生成一个都要把全部权重读一遍。耗时下限就是权重的字节数除以带宽，而两个 kernel 之间的每一道空隙，显存都在闲着。库里的 `llama_decode` 把 norm、激活函数和残差相加都并入相邻的矩阵乘法，一层只需启动 6 次。在 Hopper 上，每个 kernel 还会趁前一个尚未结束就开始运行，先把权重读进来，因为权重并不依赖前一个 kernel 的结果。这项功能叫 **programmatic dependent launch**（PDL）。在 Llama 3.2 1B 形状的模型上，替换之后的解码速度是开了 CUDA Graph 的 `torch.compile` 的 {{ whole_model("decode").speedup | f(".2f") }} 倍（见[实测结果](../guide/results.md#整个模型)）。
#
# **训练：最后一层连同损失。** 最后一层要为每个 token 给词表里的每个词打一个分，这些分数叫 **logits**。8,192 个 token、128,256 个词，用 bf16 存就是 2.1 GB，算损失时还要再复制成 fp32。`capture` 会把这两步当作一个算子，这样[第 22 章](22_backward.md#损失不保留-logit)的 kernel 就可以分批处理 token，始终不必存下全部 logits。再把各层也换掉，同一个模型的训练速度是用 Liger 的 kernel 时的 {{ whole_model("train").speedup | f(".2f") }} 倍，显存也更省。为什么收益比解码小这么多？还是 Amdahl 定律：有 8,192 个 token 时，一步的大部分时间都花在大的矩阵乘法上，而现成的库已经把它们跑到了接近 GPU 的峰值。
#
# 想在自己的模型上照做，步骤见[加速你自己的模型](../guide/own-model.md)。
#
# ## 练习
#
# 全部可以在笔记本电脑上完成。
#
# {{ exercises() }}
#
# ## 常见错误
#
# - **模型是启动受限的，却去调 kernel。** 先比较 kernel 时间和墙钟时间。
# - **从 profile 的第一行下手。** 耗时最多的算子，往往也是离下限最近的那个。
# - **只抄形状，不抄步长。** `transpose`、`chunk` 和切片得到的都是视图，模型里到处都是。
# - **比较生成的文本。** 两个 token 得分接近时，一点舍入误差就能改变选择，之后的内容全都不同。应该在相同的输入 token 上比较 logits。
# - **只报告相对 eager 模式的加速比。** 用户加一行代码，就能用上 `torch.compile` 和 CUDA Graph。
#
# ## 自测
#
# ??? question "一个算子占 10% 的耗时，智能体让它的速度变成 5 倍；另一个占 60%，速度变成 1.2 倍。哪个更有用？"
#     后者。前者省下 10% − 2% = 8% 的时间，后者省下 60% − 50% = 10%。两者合起来是 1 / 0.82，即 1.22 倍。
#
# ??? question "某一步要启动 400 个 kernel，每次启动开销 10 µs，kernel 总共运行 1.5 ms。把每个 kernel 的耗时减半，能快多少？把它们融合成 100 个、总耗时不变呢？"
#     主机要花 4 ms，所以 kernel 耗时减半毫无收益。只启动 100 次时，主机只要 1 ms，快慢改由 GPU 的 1.5 ms 决定，速度约为原来的 2.7 倍。到这时，更快的 kernel 才看得出效果。
#
# ??? question "如果只有一个 token，那个粗心的 kernel 在这个模型里也是对的。为什么？"
#     这时 token 这一维只有一个元素，把它和头这一维对调，任何地址都不会变。只做逐 token 解码的测试能够通过，处理 prompt 时却会出错。所以 prefill 和 decode 两种调用都要捕获。
#
# ??? question "`apply` 之后换了一个 batch 大小，速度没有提高。是哪里坏了吗？"
#     没有。评测器只在捕获到的形状上验证过这些 kernel，其他调用仍走原来的代码。把这个尺寸也捕获进去即可。
#
# ## 延伸阅读
#
# - [Liger Kernel](https://github.com/linkedin/Liger-Kernel) 把手写的 Triton kernel 替换进 Hugging Face 模型。它的收敛测试会用两种实现各训练一遍小模型，逐步比较损失。
# - [FlashInfer-Bench](https://github.com/flashinfer-ai/flashinfer-bench) 把推理服务里的真实调用记录成题目，再把每次调用交给为它验证过的最快的 kernel。
