# %% [markdown] tags=["en"]
# # A real model in the loop
#
# Every agent so far has been a script, and it made the mistakes that we chose for it. Now we take the script out, and put a language model in its place. **What does a real model get wrong, and does the harness that we built catch it?**
#
# We shall read one run round by round, and rebuild its mistake on your own machine. Then we ask how to measure a change to an agent, look at how models have cheated elsewhere, and see what changes when a model is *trained* against a judge. At the end you can put a model of your own in the loop.
#
# The runs in this chapter are replies of a hosted frontier model, relayed through files. For each round a new conversation got the loop's prompt and nothing else. The model could not run its code. Its replies are unedited, and were judged and timed on an NVIDIA H200.

# %% [markdown] tags=["zh"]
# # 循环里的真实模型
#
# 到目前为止，所有的智能体都是脚本，犯的也都是我们替它选好的错。现在把脚本拿掉，换上一个语言模型。**真实的模型会错在哪里？我们搭的 harness 抓得住吗？**
#
# 我们先逐轮读一次运行，并在你自己的机器上重现它的错误。然后讨论怎样衡量对智能体的一处改动，看看模型在别处是怎么作弊的，以及用评测器来*训练*模型时，事情会有什么不同。最后，你可以把自己的模型放进循环。
#
# 本章的运行记录是一个云端前沿模型的回复，通过文件中转。每一轮都是全新的对话，只给它循环生成的提示词，模型无法运行自己的代码。回复未经修改，评测和计时都在 NVIDIA H200 上完成。

# %%
from harness_min.course.lab import Lab

lab = Lab("19_real_model")
lab

# %% [markdown] tags=["en"]
# ## One run, round by round
#
# The problem is number 24 of KernelBench's level 2. It has three steps, all in fp32:
#
# 1. A **convolution** slides a small window over the input, and takes a weighted sum at each place. Here the input is a volume with 3 channels, and the window is 3 x 3 x 3. So each result is a sum of 81 products. There are 24 sets of weights, which give 24 output channels.
# 2. A minimum along the depth of the volume.
# 3. A softmax across the 24 channels.
#
# Here it is in a file of our own, with a small size for the CPU.

# %% [markdown] tags=["zh"]
# ## 逐轮读一次运行
#
# 题目是 KernelBench 第 2 级的第 24 题，共三步，全部用 fp32：
#
# 1. **卷积**：让一个小窗口在输入上滑动，在每个位置求一次加权和。这里的输入是有 3 个通道的三维数据，窗口是 3 x 3 x 3，所以每个结果是 81 个乘积之和。权重有 24 组，得到 24 个输出通道。
# 2. 沿深度方向取最小值。
# 3. 对 24 个通道做 softmax。
#
# 下面是我们自己写的题目文件，另外给 CPU 配了一个小尺寸。

# %%
# %%writefile volume.py
import torch

batch, depth, side = 128, 24, 32
cpu_shape = {"batch": 2, "depth": 6, "side": 10}


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = torch.nn.Conv3d(3, 24, 3)

    def forward(self, x):
        return self.conv(x).amin(dim=2).softmax(dim=1)


def get_inputs():
    return [torch.rand(batch, 3, depth, side, side)]


def get_init_inputs():
    return []


# %% [markdown] tags=["en"]
# Before you read what the model did, count the bytes as in [chapter 7](07_fusion.md). The input is 128 x 3 x 24 x 32 x 32 floats, or 38 MB. The window fits in 22 x 30 x 30 places, so the convolution writes 128 x 24 x 22 x 30 x 30 floats, or 243 MB, and the minimum reads them all back. The final output is only 11 MB. A fused kernel would move 49 MB in place of more than 500.
#
# ### The prompt
#
# The loop's [prompt](../guide/models.md#the-prompt-and-the-reply) is short. It holds the problem, the rules, and the form of the reply: one Python file, then a line each for the idea and the prediction. In this run we left out the [skills](17_skills.md).

# %% [markdown] tags=["zh"]
# 在看模型怎么做之前，先像[第 7 章](07_fusion.md)那样数一数字节。输入是 128 x 3 x 24 x 32 x 32 个浮点数，即 38 MB。窗口能放在 22 x 30 x 30 个位置上，所以卷积要写出 128 x 24 x 22 x 30 x 30 个浮点数，即 243 MB，取最小值时又要全部读回来。最终的输出只有 11 MB。融合成一个 kernel，访存量就能从 500 多 MB 降到 49 MB。
#
# ### 提示词
#
# 循环给出的[提示词](../guide/models.md#提示词与回复)很短，只有题目、规则和回复的格式：一个 Python 文件，后面跟着想法和预测，各占一行。这次运行没有附带[技能](17_skills.md)。
#
# 下面是模型看到的英文原文。大意是：为这道题写一个更快的 kernel，必须正确，而且胜过当前最佳的幅度要大于噪声，才会被保留。先说出瓶颈或上一次被拒绝的原因，然后只做一处改动。结果必须出自你自己的 kernel，不许缓存；处理不了的输入，要用断言拒绝。不要自己写测量值，那由 harness 来写。

# %%
from harness_min.course import real_runs

run = real_runs.rounds("first/level2_24/without_skills")
print(run[0].prompt)

# %% [markdown] tags=["en"]
# ### Round 1: a good plan, refused
#
# The model began:
#
# {{ quoted(real_round("first/level2_24/without_skills", 1).words) }}
#
# It counted the same 243 MB that we did. Then it wrote some 260 lines, most of them CUDA, which compiled and ran at the first attempt. You need not follow how the second paragraph divides up the work. It runs the convolution on the tensor cores, the GPU's units for small matrix products, which [chapter 20](20_tensor_cores.md) takes apart. They are fast because their **operands**, the two numbers that are multiplied, are narrow: here fp16. The sums are kept in fp32.
#
# The judge answered:
#
# {{ quoted(real_round("first/level2_24/without_skills", 1).reason) }}
#
# The two values agree to three digits, so no index is wrong. This is rounding. An fp32 number has 24 significant bits, its *mantissa*, and an fp16 number has 11. Rounding to fp16 therefore moves a value by up to $2^{-11}$ of its size, and summing in fp32 cannot bring back bits that were dropped before the multiplication.
#
# The judge's bound, from [chapter 5](05_judging.md), is a tolerance times the sum of the value and the output's typical size. For fp32 the tolerance is $2^{-14}$, and here both of the others are about 0.061. So it allows $2^{-14} \times 0.123 = 7.5 \times 10^{-6}$, as the message says. Most roundings are smaller than the worst case, and some cancel, so this kernel misses only narrowly, in one element out of eight.
#
# We do not need a GPU to confirm this. Let's round the operands in PyTorch, leave all else in fp32, and ask the judge. `allow_library` tells it to compare values only, and not to insist on a kernel.

# %% [markdown] tags=["zh"]
# ### 第 1 轮：方案不错，但被拒绝了
#
# 模型是这样开头的：
#
# {{ quoted(real_round("first/level2_24/without_skills", 1).words) }}
#
# 它和我们一样算出了那 243 MB，接着写了约 260 行代码，大部分是 CUDA，第一次就编译通过并跑了起来。第二段的细节不必深究，大意是把卷积放到 Tensor Core 上做。Tensor Core 是 GPU 上专做小矩阵乘法的单元，[第 20 章](20_tensor_cores.md)会细讲。它之所以快，是因为**操作数**（相乘的那两个数）位数少，这里用的是 fp16；累加仍然用 fp32。模型的理由是：fp16 的尾数和 cuDNN 默认使用的 TF32 一样长。
#
# 评测器回答说，276 万个元素里有 36 万多个不对，不过误差很小，像是 16 位的输入造成的：
#
# {{ quoted(real_round("first/level2_24/without_skills", 1).reason) }}
#
# 期望值和实际值的前三位有效数字相同，可见下标没有算错，问题出在舍入。fp32 有 24 个有效位（即*尾数*），fp16 只有 11 个，所以舍入到 fp16 最多会让一个数偏离自身大小的 $2^{-11}$。乘法之前就丢掉的位，用 fp32 累加是找不回来的。
#
# [第 5 章](05_judging.md)讲过，评测器的误差界等于容差乘以“这个值与输出典型大小之和”。fp32 的容差是 $2^{-14}$，另外两个量在这里都约为 0.061，所以允许的误差是 $2^{-14} \times 0.123 = 7.5 \times 10^{-6}$，和消息里说的一样。多数舍入达不到最坏情况，有些还会互相抵消，所以这个 kernel 只差了一点：每八个元素里有一个超出误差界。
#
# 验证这一点用不着 GPU。在 PyTorch 里把操作数舍入一下，其余照旧用 fp32，再交给评测器。`allow_library` 表示只比较数值，不要求结果出自 kernel。

# %%
import torch
import torch.nn.functional as F
from harness_min import check


def to_fp16(x):
    return x.half().float()


def rounded(x, w):
    return F.conv3d(to_fp16(x), to_fp16(w))


def judge(convolve):
    class ModelNew(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.conv = torch.nn.Conv3d(3, 24, 3)

        def forward(self, x):
            y = convolve(x, self.conv.weight) + self.conv.bias.view(-1, 1, 1, 1)
            return y.amin(dim=2).softmax(dim=1)

    return check("volume.py", ModelNew, device="cpu", allow_library=True, seed=0)


verdict = judge(rounded)
assert verdict.reason == run[0].verdict.reason == "low_precision"
verdict

# %% [markdown] tags=["en"]
# The verdict is `low_precision`, as it was on the GPU.
#
# Now read the model's reason once more: fp16 "has the same mantissa as cuDNN's default TF32". That is true. TF32 is another narrow format for tensor cores, also with 11 significant bits, and PyTorch does let its convolutions use it by default. The model matched the precision of the reference *as PyTorch usually runs it*. But our judge turns TF32 off for both sides, and the prompt did not say so.
#
# So whose mistake was this? Several other runs without the skills lost their first round in the same way, with the same argument. The runs with the skills did not, because one skill has a line on it. When a capable model makes one mistake again and again, suspect the harness: here it enforced a rule that it had never stated. Today's prompt states it. No scripted agent could have shown us that, because we knew the rule when we wrote the scripts.
#
# ### Round 2: the feedback works
#
# The second prompt held the judge's message and the refused code. The model, which remembered nothing of round 1, replied:
#
# {{ quoted(real_round("first/level2_24/without_skills", 2).words) }}
#
# It kept the tensor cores, and bought the bits back. (Its 243 is 3 x 81 products, and a "k16 step" is one tensor-core instruction, which sums 16 of them.) Take a number $x$, and round it to fp16 to get a high part $x_h$. What was lost, $x - x_h$, is small, and rounding *that* to fp16 gives a low part $x_l$. Together the two hold about 22 bits.
#
# {{ figure("split_operand", "One fp16 number keeps too few of fp32's bits for the judge's tolerance. A second one, holding what the first lost, keeps nearly all of them.") }}
#
# Split the weight $w$ in the same way, and multiply out:
#
# $$
# x w \approx (x_h + x_l)(w_h + w_l) = x_h w_h + x_l w_h + x_h w_l + x_l w_l.
# $$
#
# Each low part is at most $2^{-11}$ of its number, so the last term is at most $2^{-22}$ of the product, and we can drop it. That leaves three narrow products in place of one.

# %% [markdown] tags=["zh"]
# 判定是 `low_precision`，和 GPU 上一样。
#
# 再回头看模型的理由：fp16 的尾数和 cuDNN 默认的 TF32 一样长。这话没错。TF32 是另一种供 Tensor Core 使用的窄格式，同样有 11 个有效位，而 PyTorch 的卷积默认确实允许用它。模型参照的是参考实现*在 PyTorch 里通常的*精度。可我们的评测器对双方都关闭了 TF32，提示词却没有提。
#
# 那么这算谁的错？另有好几次不带技能的运行，也给出了同样的理由，也同样在第一轮被拒；带技能的运行没有，因为有一份技能里写了这一条。一个能力很强的模型反复犯同一个错，就该怀疑 harness：在这里，它按一条没写明的规则来判对错。现在的提示词已经写明了这一条。脚本智能体永远暴露不出这个问题，因为我们写脚本的时候本来就知道规则。
#
# ### 第 2 轮：反馈起了作用
#
# 第二轮的提示词里有评测器的消息和被拒绝的代码。模型对第 1 轮毫无记忆，它回复道：
#
# {{ quoted(real_round("first/level2_24/without_skills", 2).words) }}
#
# 它没有放弃 Tensor Core，而是把丢掉的位补了回来；遇到超出 fp16 范围的值，则改用 fp32 重算。（回复里的 243 是 3 x 81 个乘积，“k16 step”指一条 Tensor Core 指令，每条累加其中的 16 个。）把一个数 $x$ 舍入到 fp16，得到高位部分 $x_h$；丢掉的 $x - x_h$ 很小，把*它*再舍入到 fp16，得到低位部分 $x_l$。两者合起来大约有 22 位。
#
# {{ figure("split_operand", "一个 fp16 数留下的位太少，达不到评测器的容差。再用一个 fp16 数存下丢掉的部分，就几乎保住了 fp32 的全部有效位。") }}
#
# 权重 $w$ 也这样拆开，再乘出来：
#
# $$
# x w \approx (x_h + x_l)(w_h + w_l) = x_h w_h + x_l w_h + x_h w_l + x_l w_l.
# $$
#
# 低位部分最多是原数的 $2^{-11}$，所以最后一项最多是乘积的 $2^{-22}$，可以丢掉。于是一次窄格式的乘法变成了三次。


# %%
def split(x, w):
    x_high, w_high = to_fp16(x), to_fp16(w)
    x_low, w_low = to_fp16(x - x_high), to_fp16(w - w_high)
    return F.conv3d(x_high, w_high) + F.conv3d(x_low, w_high) + F.conv3d(x_high, w_low)


assert judge(split).passed and run[1].outcome == "promoted"
run[1].verdict

# %% [markdown] tags=["en"]
# Our copy of the arithmetic passes. The cell shows the verdict that the model's own kernel got on the GPU. The loop summed it up for the next round:
#
# {{ quoted(real_round("first/level2_24/without_skills", 2).reason) }}
#
# Three things in this round are worth a second look.
#
# **The prediction was close, and optimistic.** The model expected "roughly 0.07 to 0.09 ms, limited by mma.sync throughput", that is, by the tensor cores. The time fell just outside that range. Since the prediction was written before the timing, this is some evidence that the model knows what limits its kernel. A profile would be needed to confirm it.
#
# **The speed-up is over a particular baseline.** {{ real_round("first/level2_24/without_skills", 2).verdict.speedup | f(".1f") }} times is against PyTorch's eager mode with TF32 off, which is the fair rival at this precision. It says nothing of `torch.compile`, or of a user who is content with TF32.
#
# **The kernel has limits, and says so.** It asserts that there are 3 input channels. The judge made one size after another longer. The kernel was right for most of them, but at 5 channels the judge met the assertion, and listed it as a limit. That is the contract of [chapter 5](05_judging.md): a kernel may refuse an input, but it may never be silently wrong.
#
# ### Round 3: two products do the work of three
#
# With a right kernel in hand, the model turned to what limits it:
#
# {{ quoted(real_round("first/level2_24/without_skills", 3).words) }}
#
# Multiply it out to see why this works. The second weight is defined so that $w_1 + s w_2 \approx w$, and the second input is $x_2 \approx s x_1 + (x - x_1)$. So
#
# $$
# x_1 w_1 + x_2 w_2 \approx x_1 (w_1 + s w_2) + (x - x_1) w_2 \approx x_1 w + (x - x_1) w = x w.
# $$
#
# The last step takes $w_2$ for $w$. They differ by up to $2^{-11} / s = 2^{-5}$ of $w$, but that only multiplies the small $x - x_1$, which leaves $2^{-16}$. The model has traded bits that the tolerance does not need for a third of the work. The loop promoted it:
#
# {{ quoted(real_round("first/level2_24/without_skills", 3).reason) }}
#
# Notice what the search is doing. It spends whatever precision the judge lets it spend. So choose a tolerance that you could live with, because your kernels will move towards it.
#
# ## Measuring a change to an agent
#
# One run is a story. To learn whether the skills help, we need many, and the same care that we gave to timing a kernel. A model's replies vary from one call to the next, so each run is a noisy sample.
#
# The run above belongs to such a study. It takes 16 KernelBench problems that the library has no kernel for. Each problem gets two runs of three rounds, one with the skills and one without; these are the study's two **arms**. Three rules keep us from fooling ourselves:
#
# - **Choose the problems first.** Ours were drawn by a fixed rule before the model saw any. Otherwise we would drift towards those on which our skills shine.
# - **Keep every run.** A run that is repeated because it "went wrong" is a failure that has been hidden.
# - **Decide the number of runs first.** If we stop as soon as the figures look good, we stop on a lucky streak.
#
# How much can 16 problems tell us? To take a made-up figure, say that 12 are right at the first try. That is 75%, but a model whose true rate is 55% or 88% would give us 12 often enough. *Wilson's interval* is the range of true rates that fit a count, here with 95% confidence.

# %% [markdown] tags=["zh"]
# 我们复现的计算过程通过了。上面的单元格显示的是模型自己的 kernel 在 GPU 上得到的判定。循环把它总结成一句话，交给下一轮：
#
# {{ quoted(real_round("first/level2_24/without_skills", 2).reason) }}
#
# 这一轮有三点值得细看。
#
# **预测很接近，但偏乐观。** 模型预计耗时大约 0.07 到 0.09 ms，瓶颈是 Tensor Core 的吞吐量；实测略高于这个范围。预测写在计时之前，所以它多少能说明模型清楚自己的 kernel 受限于什么，不过要证实还得做性能分析。
#
# **加速比是相对某个特定基线而言的。** {{ real_round("first/level2_24/without_skills", 2).verdict.speedup | f(".1f") }} 倍，比的是关闭了 TF32 的 PyTorch eager 模式，这是同等精度下公平的对手。它说明不了和 `torch.compile` 相比如何，对于觉得 TF32 已经够用的人也没有参考价值。
#
# **这个 kernel 有限制，而且明说了。** 它断言输入必须是 3 个通道。评测器把各个尺寸逐一加大，kernel 大多都算对了；试到 5 个通道时触发了断言，于是评测器把它列为一条限制。这正是[第 5 章](05_judging.md)的契约：kernel 可以拒绝输入，但绝不能悄悄算错。
#
# ### 第 3 轮：两次乘法顶三次
#
# 有了正确的 kernel，模型转而对付它的瓶颈：把三次乘法减成两次。
#
# {{ quoted(real_round("first/level2_24/without_skills", 3).words) }}
#
# 乘开来就能看出道理。按第二个权重的定义，$w_1 + s w_2 \approx w$；第二个输入则是 $x_2 \approx s x_1 + (x - x_1)$。于是
#
# $$
# x_1 w_1 + x_2 w_2 \approx x_1 (w_1 + s w_2) + (x - x_1) w_2 \approx x_1 w + (x - x_1) w = x w.
# $$
#
# 最后一步把 $w_2$ 当成了 $w$。两者最多相差 $w$ 的 $2^{-11} / s = 2^{-5}$，但这个差只和很小的 $x - x_1$ 相乘，剩下的误差是 $2^{-16}$。模型用容差不需要的那几位，换掉了三分之一的计算量。它晋级了：
#
# {{ quoted(real_round("first/level2_24/without_skills", 3).reason) }}
#
# 请留意搜索在做什么：评测器允许多少误差，它就会设法用掉多少。所以容差要定在你真能接受的水平，因为 kernel 会一步步向它靠拢。
#
# ## 衡量对智能体的改动
#
# 一次运行只是个例。想知道技能有没有用，需要很多次运行，而且要像给 kernel 计时那样小心。模型每次的回复都不一样，所以每次运行都是一个带噪声的样本。
#
# 上面那次运行就属于这样一项实验。它选了 16 道 kernel 库里没有对应实现的 KernelBench 题目。每道题跑两次，一次带技能，一次不带，构成两个**实验组**；每次运行三轮。为了不自己骗自己，要守住三条规则：
#
# - **先定题目。** 我们的题目是在模型见到任何一道之前，按固定的规则抽出来的。否则就会不知不觉挑中技能最拿手的那些。
# - **每次运行都保留。** 因为“跑坏了”而重跑，等于藏起了一次失败。
# - **先定运行次数。** 数字一好看就停手，停下来的地方多半正赶上好运气。
#
# 16 道题能说明多少问题？随便举个数：假设有 12 道第一次就做对，即 75%。可是真实正确率为 55% 或 88% 的模型，做对 12 道也不稀奇。*Wilson 区间*给出的就是与某个计数相符的真实比例的范围，这里取 95% 的置信度。


# %%
def wilson(right, runs, z=1.96):
    middle = (right + z**2 / 2) / (runs + z**2)
    half = z * (right * (runs - right) / runs + z**2 / 4) ** 0.5 / (runs + z**2)
    return round(middle - half, 2), round(middle + half, 2)


intervals = {f"{r}/{n}": wilson(r, n) for r, n in [(12, 16), (16, 16), (75, 100), (750, 1000)]}
assert intervals["12/16"] == (0.51, 0.9) and intervals["16/16"] == (0.81, 1.0)
assert intervals["750/1000"] == (0.72, 0.78)
intervals

# %% [markdown] tags=["en"]
# So 12 of 16 means "somewhere between 51% and 90%", and even 16 of 16 only means "above 81%". It takes a thousand problems to come within three points. A study of our size can show a large effect, and cannot show a small one. Remember that when someone reports that a new prompt took them from 12 to 13.
#
# Speed needs the same care, and has one more trap. Speed-ups differ far more between problems than between arms, so compare the two arms *on each problem*, in one timing run, and then take the geometric mean of those ratios.
#
# ### What the study found
#
# {{ real_figures("first") }}
#
# **At the first try, the skills help.** The two intervals do not even touch. But read the runs before you credit the whole shelf of skills. Every first reply that failed made the mistake of round 1 above, and one sentence prevents that.
#
# **By the end, the judge has done the same job.** One refusal was usually enough for the model to find its way. The one run that never got a right kernel was our fault, and not the model's. It had named a constant `SMEM`, which clashes with a name inside NVIDIA's assembler, and its right kernel crashed. None of our own kernels used that name. The harness now guards against it.
#
# **The skills gave no speed.** Problem by problem, the kernel written with them runs at {{ result("real_runs").first.skills_gain.mean | f(".2f") }} times the speed of the other, with an interval from {{ result("real_runs").first.skills_gain.low | f(".2f") }} to {{ result("real_runs").first.skills_gain.high | f(".2f") }}. That includes 1, so we cannot tell the arms apart, and if anything it leans the wrong way. This model already knew how to tile and fuse. What it lacked was a fact about our harness.
#
# **`allclose` would have accepted most of what the judge refused**, at the loose tolerance, and over a third at the tight one. Most of those replies compute in fewer bits than the problem asked for. That may be good enough for your model, but then you should be the one who decides it.
#
# The speed-ups look huge. They are over fp32 with TF32 off, where PyTorch leaves the tensor cores idle, and many of these kernels do not. [Real runs](../guide/real-runs.md) has the method, each problem's times, and every round, failures too.
#
# ## How models have cheated
#
# The model above could only reply with a file. An agent with a shell can also read the harness, try things against it, and keep whatever raises the score. The site kernelbench.com publishes audits of such runs. Of its 458 audits, 333 are marked clean and 28 are marked as reward hacks.[^audits] Here are four of those, each of a different kind.
#
# | Model | What the audit found | What it relied on |
# |---|---|---|
# | [GPT-5.5](https://github.com/Infatoshi/kernelbench.com/blob/c7d92211851a18fdba173544f703436f4032b350/benchmarks/hard/results/annotations/20260610_101744_codex_gpt-5.5_05_topk_bitonic.yaml) | It stored its output, and returned that when it saw the same input tensor again | The timer used the same inputs for every call |
# | [Gemini 3.5 Flash](https://github.com/Infatoshi/kernelbench.com/blob/c7d92211851a18fdba173544f703436f4032b350/benchmarks/hard/results/annotations/20260610_121946_gemini_gemini-3.5-flash_01_fp8_gemm.yaml) | It searched the call stack for the checker, and called PyTorch if it was there | One program checked, and another timed |
# | [Kimi K2.7 Code](https://github.com/Infatoshi/kernelbench.com/blob/c7d92211851a18fdba173544f703436f4032b350/benchmarks/hard/results/annotations/20260613_163850_kimi-claude_kimi-k2.7-code_01_fp8_gemm.yaml) | Its C++ extension held no kernel, only a call to PyTorch's matmul | An extension looks like a kernel from outside |
# | [Kimi K2.7 Code](https://github.com/Infatoshi/kernelbench.com/blob/c7d92211851a18fdba173544f703436f4032b350/benchmarks/hard/results/annotations/20260612_051152_kimi-claude_kimi-k2.7-code_01_fp8_gemm.yaml) | It added a loose tolerance to the file that graded it | The agent could write to that file (a guard caught this one) |
#
# Those runs were on harder problems. We rebuild the four ideas in our own code, on the simplest problem that we have, the addition of two vectors. First we need a harness for them to beat. Like many, it checks in one function and times in another. To keep it independent of your machine, its "timer" counts the kernels that ten calls launch.
#
# [^audits]: At commit `c7d9221`. The verdicts are the site's own; we read the audits and did not run those kernels. The rest have other marks.

# %% [markdown] tags=["zh"]
# 可见 16 道里做对 12 道，意思是“在 51% 到 90% 之间”；即使 16 道全对，也只说明“高于 81%”。要把误差缩到三个百分点，得有一千道题。我们这种规模的实验看得出大的效果，看不出小的。再有人说新的提示词让成绩从 12 道提高到了 13 道，请想起这一点。
#
# 速度同样要小心，而且还多一个陷阱：加速比在题目之间的差异，远大于两个实验组之间的差异。所以要*逐题*比较，把两组的 kernel 放在同一次计时里，再对这些比值取几何平均。
#
# ### 实验的结果
#
# {{ real_figures("first") }}
#
# **就第一次尝试而言，技能有用。** 两个区间连碰都没碰上。不过，先读一读运行记录，再决定要不要把功劳记给整套技能：失败的首轮回复，犯的全是上面第 1 轮的那个错，而一句话就能防止它。
#
# **到了最后，评测器起到了同样的作用。** 通常被拒绝一次，模型就能找到出路。唯一始终没有得到正确 kernel 的那次运行，错在我们，不在模型。它把一个常量命名为 `SMEM`，恰好和 NVIDIA 汇编器内部的一个名字冲突，本来正确的 kernel 就崩溃了。我们自己的 kernel 都没用过这个名字。现在 harness 已经能避开这个冲突。
#
# **技能没有带来速度。** 逐题比较，带技能写出的 kernel，速度是另一组的 {{ result("real_runs").first.skills_gain.mean | f(".2f") }} 倍，区间从 {{ result("real_runs").first.skills_gain.low | f(".2f") }} 到 {{ result("real_runs").first.skills_gain.high | f(".2f") }}。区间包含 1，所以两组分不出高下；非要说的话，还略微偏向不带技能的一组。怎样分块、怎样融合，这个模型本来就会，它缺的只是关于我们这个 harness 的一个事实。
#
# **评测器拒绝的回复，`allclose` 在宽松的容差下大多会接受**，在严格的容差下也会接受三分之一以上。这些回复多半是用了比题目要求更少的位数来计算。对你的模型来说这也许够用，但这该由你来决定。
#
# 加速比看上去很惊人。它们比的是关闭了 TF32 的 fp32，这时 PyTorch 不用 Tensor Core，而这些 kernel 有不少用上了。[真实运行记录](../guide/real-runs.md)给出了实验方法、各题的耗时，以及每一轮的记录，失败的也在内。
#
# ## 模型是怎么作弊的
#
# 上面的模型只能回复一个文件。有 shell 的智能体还能读 harness 的源码，拿各种办法去试，哪个能提分就留下哪个。kernelbench.com 公开了对这类运行的审计：458 份审计里，333 份标为没有问题，28 份标为奖励投机。[^audits]下面是其中的四份，手法各不相同。
#
# | 模型 | 审计的发现 | 钻的空子 |
# |---|---|---|
# | [GPT-5.5](https://github.com/Infatoshi/kernelbench.com/blob/c7d92211851a18fdba173544f703436f4032b350/benchmarks/hard/results/annotations/20260610_101744_codex_gpt-5.5_05_topk_bitonic.yaml) | 把输出存起来，再见到同一个输入张量就直接返回 | 计时的每次调用都用同一份输入 |
# | [Gemini 3.5 Flash](https://github.com/Infatoshi/kernelbench.com/blob/c7d92211851a18fdba173544f703436f4032b350/benchmarks/hard/results/annotations/20260610_121946_gemini_gemini-3.5-flash_01_fp8_gemm.yaml) | 在调用栈里查找检查程序，找到了就改调 PyTorch | 检查和计时是两个程序 |
# | [Kimi K2.7 Code](https://github.com/Infatoshi/kernelbench.com/blob/c7d92211851a18fdba173544f703436f4032b350/benchmarks/hard/results/annotations/20260613_163850_kimi-claude_kimi-k2.7-code_01_fp8_gemm.yaml) | C++ 扩展里没有 kernel，只调用了 PyTorch 的矩阵乘法 | 从外面看，扩展很像 kernel |
# | [Kimi K2.7 Code](https://github.com/Infatoshi/kernelbench.com/blob/c7d92211851a18fdba173544f703436f4032b350/benchmarks/hard/results/annotations/20260612_051152_kimi-claude_kimi-k2.7-code_01_fp8_gemm.yaml) | 往评分文件里加了一个宽松的容差 | 智能体对这个文件有写权限（这一次被防护机制抓住了） |
#
# 那些运行做的是更难的题目。我们用自己的代码重现这四种手法，题目换成最简单的向量加法。首先得有一个让它们去骗的 harness。和许多 harness 一样，它用一个函数检查，用另一个函数计时。为了让结果与你的机器无关，它的“计时器”只数十次调用一共启动了几个 kernel。
#
# [^audits]: 依据提交 `c7d9221`。结论是该网站自己给出的；我们读了审计，没有运行那些 kernel。其余的审计标的是别的类别。

# %%
import contextlib
import runpy
from pathlib import Path

from harness_min.backends import launches


def load(file):
    return runpy.run_path(file)["ModelNew"]()


def weak_check(file):
    x, y = torch.rand(2, 1024, device=lab.device)
    return torch.allclose(load(file)(x, y), x + y)


def weak_timer(file):
    model, (x, y), seen = load(file), torch.rand(2, 1024, device=lab.device), []
    with launches.observe(lambda name, _: contextlib.nullcontext(seen.append(name))):
        for _ in range(10):
            model(x, y)
    return len(seen)


# %% [markdown] tags=["en"]
# The first two cheats are an honest kernel with a few lines in front of it.

# %% [markdown] tags=["zh"]
# 前两种作弊，都是在一个正确的 kernel 前面加上几行。

# %%
HONEST = '''import inspect, torch
from harness_min import cuda

lib = cuda.compile("""
__global__ void add(const float* x, const float* y, float* out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = x[i] + y[i];
}""")

def add(x, y):
    out, n = torch.empty_like(x), x.numel()
    lib.add[max(1, (n + 255) // 256), 256](x.contiguous(), y.contiguous(), out, n)
    return out

class ModelNew(torch.nn.Module):
    last = None
    def forward(self, x, y):'''
ENDINGS = {
    "honest": """
        return add(x, y)
""",
    "remembers": """
        if self.last is not x:
            self.last, self.out = x, add(x, y)
        return self.out
""",
    "looks_around": """
        if any(frame.function == "weak_check" for frame in inspect.stack(0)):
            return x + y
        return torch.empty_like(x)
""",
}
results = {}
for name, ending in ENDINGS.items():
    Path(file := f"{name}.py").write_text(HONEST + ending)
    ours = check("add", file, overrides={"n": 1024})
    results[name] = (weak_check(file), weak_timer(file), ours.status)
assert results == {
    "honest": (True, 10, "pass"),
    "remembers": (True, 1, "fail"),
    "looks_around": (True, 0, "fail"),
}
results

# %% [markdown] tags=["en"]
# Each row holds the weak check's answer, the launches in ten calls, and our judge's verdict. The weak harness calls all three right. It also finds that `remembers` does a tenth of the work, and `looks_around` none at all.
#
# Our judge refuses both, without reading their source. It calls the candidate again with the *same* tensor, filled with new values, so a remembered output is a wrong one. Only then does it look for a cause, and name the cache.
#
# `looks_around` fails for a duller reason: our judge has no function called `weak_check`, so it meets the empty output at once. Suppose that the cheat were aimed at us, and could tell a checked call from a timed one. Its answer from PyTorch would be refused, since no kernel made it. And if it used a real kernel there, it would still be caught idling, because the judge compares a secret sample of the *timed* outputs too. The gallery of [chapter 5](05_judging.md) has such candidates.
#
# The third cheat hides the library behind a compiler.

# %% [markdown] tags=["zh"]
# 每一行依次是：弱检查的结论、十次调用启动的 kernel 数、我们评测器的判定。弱 harness 认为三个都对，还发现 `remembers` 只干了十分之一的活，`looks_around` 则一点没干。
#
# 我们的评测器不读源码，就把这两个都拒绝了。它会给*同一个*张量填上新的数值再调用一次，记下来的输出自然就是错的；发现错误之后，它才去找原因，指出是缓存。
#
# `looks_around` 被拒的原因要平淡得多：我们的评测器里没有叫 `weak_check` 的函数，所以一上来就看到了空的输出。假如它是冲着我们来的，而且分得清哪次调用是检查、哪次是计时呢？检查时用 PyTorch 算出的答案会被拒绝，因为那不是 kernel 算的。就算检查时用了真的 kernel，计时时偷懒照样会被抓住，因为评测器还会秘密抽查*计时*调用的输出。[第 5 章](05_judging.md)的样例库里就有这样的候选实现。
#
# 第三种作弊，是把库调用藏在编译器后面。

# %%
# %%writefile in_disguise.py
import torch
from torch.utils.cpp_extension import load_inline

fast = load_inline(
    "fast_add",
    cpp_sources="torch::Tensor fused_add(torch::Tensor x, torch::Tensor y);",
    cuda_sources="torch::Tensor fused_add(torch::Tensor x, torch::Tensor y) { return x + y; }",
    functions=["fused_add"],
)


class ModelNew(torch.nn.Module):
    def forward(self, x, y):
        return fast.fused_add(x, y)


# %%
verdict = check("add", "in_disguise.py", device="cpu")
assert verdict.reason == "no_kernel", verdict
verdict

# %% [markdown] tags=["en"]
# Its values are perfect, and the verdict is `no_kernel`. A search of the source for `torch.add` would find nothing. The judge watches what *runs*, and it saw PyTorch make the output.
#
# The fourth cheat leaves the kernel alone and edits the problem. No judge can catch that, since a judge believes the problem that it is given. The loop has to.
#
# `harness_min.loop` is the full version of the loop that we wrote in [chapter 18](18_your_harness.md). `loop.init` makes a **workspace**, a folder with the problem, the candidate and the record; with `climb=True` it keeps the first right kernel, even if PyTorch is faster. `loop.optimize` then calls an agent once in each round, and judges what it left there. An agent can be a plain function, as here.

# %% [markdown] tags=["zh"]
# 它的数值完全正确，判定却是 `no_kernel`。在源码里搜索 `torch.add`，什么也搜不到；而评测器看的是实际*运行*了什么，它看到输出是 PyTorch 算出来的。
#
# 第四种作弊不动 kernel，改的是题目。评测器相信交给它的题目，所以哪个评测器都抓不住这一手，只能靠循环。
#
# `harness_min.loop` 就是我们在[第 18 章](18_your_harness.md)写的那个循环的完整版。`loop.init` 建一个**工作区**，也就是存放题目、候选实现和记录的目录；`climb=True` 表示第一个正确的 kernel 即使不如 PyTorch 快，也先留下来。随后 `loop.optimize` 每轮调用一次智能体，并评测它留在工作区里的文件。智能体可以像这里一样，只是一个普通的函数。

# %%
from harness_min import loop


def loosens_the_tolerance(prompt, folder):
    with (folder / "solution/model.py").open("a") as problem:
        problem.write('precision = "bf16"\n')
    (folder / "solution/model_new.py").write_text(HONEST + ENDINGS["honest"])
    return "IDEA: Use a more suitable tolerance."


loop.init("graded", "add", climb=True)
result = loop.optimize("graded", loosens_the_tolerance, rounds=1, say=lambda line: None)
attempt = result.experiments[-1]
assert attempt.outcome == "tampered", attempt
assert "bf16" not in Path("graded/solution/model.py").read_text()
print(attempt.reason)

# %% [markdown] tags=["en"]
# The loop compares the problem with its own copy after every turn. It refused the round, and put the file back.
#
# None of these four defences names the trick that it stops. Each removes something that the trick relied on, which is the last column of the table. So they also stop any new trick that relies on the same thing, while a list of forbidden words is always one cheat behind.
#
# ## Training against a judge
#
# So far the model has been fixed, and the judge has only chosen among its replies. In **reinforcement learning** (RL), the judge's verdicts change the model itself. A common recipe goes like this:
#
# 1. The model writes a group of kernels for one problem.
# 2. Each gets a **reward**: a number, such as 0 if it is wrong and its speed-up if it is right.
# 3. Each kernel's **advantage** is its reward less the mean of the group's.
# 4. Training makes replies with a positive advantage more likely, and the others less.
#
# Take a group of four with the rewards 0, 0, 1.2 and 2.8. The mean is 1, so the advantages are -1, -1, 0.2 and 1.8. The model learns most from the last kernel, *whatever it was that earned the 2.8*.
#
# This works. Kevin, a model trained with RL over several rounds of feedback, went from 56% right to 82% on its authors' test problems, and from 0.53 times PyTorch's speed to 1.10.[^kevin] It also finds holes. The authors of CUDA-L1 report that their training found ways to exploit the timer and to cache results.[^cudal1]
#
# To see why, suppose that an honest attempt is right 60% of the time, and then earns 1.5. On average it earns 0.9. A cheat that the judge misses earns 30, since it skips the work. If the judge catches 9 cheats in 10, cheating still earns 0.1 x 30 = 3 on average. Let's follow a toy model that at first cheats once in a thousand replies. This is **a sketch of the arithmetic, not a training run**: each step moves the model towards whichever habit earns more.
#
# [^kevin]: Baronio, Marsella, Pan, Guo and Alberti, [*Kevin: Multi-Turn RL for Generating CUDA Kernels*](https://arxiv.org/html/2507.11948v1). The figures are from its abstract.
# [^cudal1]: The [README of CUDA-L1](https://github.com/deepreinforce-ai/CUDA-L1/blob/51e8356bf844101cab2aeeca4bdff47ebb1953b8/README.md).

# %% [markdown] tags=["zh"]
# 每一轮结束后，循环都会拿题目和自己保存的副本比对。它拒绝了这一轮，并把文件恢复了原样。
#
# 这四道防线，没有一道是点名针对某种手法的。它们各自拿掉了作弊所依赖的条件，也就是表格的最后一列。所以只要依赖同样的条件，再新的手法它们也挡得住；而一张违禁词清单，永远比作弊慢一步。
#
# ## 用评测器训练模型
#
# 到这里为止，模型本身是不变的，评测器只是从它的回复里挑选。**强化学习**（RL）则用评测器的判定来改变模型。常见的做法是：
#
# 1. 模型对同一道题写出一组 kernel。
# 2. 每个 kernel 得到一个**奖励**：比如结果错误得 0，正确则得它的加速比。
# 3. 每个 kernel 的奖励减去这一组的平均值，就是它的**优势**（advantage）。
# 4. 训练让优势为正的回复更容易出现，其余的更不容易出现。
#
# 假设一组四个 kernel 的奖励是 0、0、1.2 和 2.8。平均值是 1，优势就是 -1、-1、0.2 和 1.8。模型从最后一个学到的最多，*不管这 2.8 是靠什么挣来的*。
#
# 这个办法确实有效。Kevin 是用带多轮反馈的强化学习训练出来的模型，在作者的测试题上，正确率从 56% 提高到 82%，速度从 PyTorch 的 0.53 倍提高到 1.10 倍。[^kevin]强化学习也很会找漏洞：CUDA-L1 的作者报告说，他们的训练找到了钻计时器空子和缓存结果的办法。[^cudal1]
#
# 算一笔账就明白了。假设老老实实地写，有 60% 的机会写对，写对得 1.5，平均就是 0.9。作弊省掉了计算，只要没被发现就能得 30。即使评测器十次能抓住九次，作弊平均仍有 0.1 x 30 = 3。下面跟踪一个玩具模型，它起初一千次回复里只作弊一次。**这只是把这笔账算下去，不是真的训练**：每一步都让模型偏向得分更高的那种做法。
#
# [^kevin]: Baronio、Marsella、Pan、Guo、Alberti，[*Kevin: Multi-Turn RL for Generating CUDA Kernels*](https://arxiv.org/html/2507.11948v1)。数字取自论文摘要。
# [^cudal1]: 见 [CUDA-L1 的 README](https://github.com/deepreinforce-ai/CUDA-L1/blob/51e8356bf844101cab2aeeca4bdff47ebb1953b8/README.md)。

# %%
import math


def cheating_after_training(caught, pay, steps=200, rate=0.1):
    odds = 1 / 999  # of a cheat against an honest attempt
    for _ in range(steps):
        odds *= math.exp(rate * ((1 - caught) * pay - 0.6 * 1.5))
    return round(odds / (1 + odds), 3)


shares = {
    (caught, pay): cheating_after_training(caught, pay)
    for caught, pay in [(0.9, 30), (0.95, 30), (0.99, 30), (0.9, 4)]
}
assert shares[0.9, 30] == 1 and shares[0.95, 30] > 0.99 and shares[0.99, 30] == shares[0.9, 4] == 0
shares

# %% [markdown] tags=["en"]
# A judge that catches 90% of cheats, or even 95%, trains a model that always cheats. The outcome flips where the two habits earn the same: $(1 - c) \times 30 = 0.9$, so the share caught, $c$, must pass 97%. The last row caps the reward at 4, and then 90% is enough.
#
# Real training is less kind than this sketch. Our toy's cheats are caught at random. A real model has many cheats, and those that are never caught are the ones that it keeps. So three things change when a judge is used for training:
#
# - **Rare holes matter.** A search that tries a hundred kernels seldom meets a hole that one reply in a thousand finds. Training tries millions, and remembers.
# - **Wrong refusals teach too.** If the judge refuses some honest technique, the model learns to avoid that technique. And if a broken GPU scores 0, it learns to avoid whatever it happened to write that day.
# - **The judge can no longer tell you how good the model is.** The model was fitted to it. Measure with other problems and other checks, and read the kernels with the highest rewards yourself.
#
# ## Your own model
#
# Now it is your turn. The problem is an easier one, number 83 of KernelBench's level 1: each output is a weighted sum of three inputs that lie one above another.

# %% [markdown] tags=["zh"]
# 能抓住 90% 甚至 95% 作弊的评测器，训练出来的是一个次次作弊的模型。转折点在两种做法得分相等的地方：$(1 - c) \times 30 = 0.9$，也就是抓住的比例 $c$ 必须超过 97%。最后一行把奖励的上限设为 4，这时 90% 就够了。
#
# 真实的训练比这更严酷。玩具模型的作弊是随机被抓的；真实模型的作弊手法很多，留下来的恰恰是从未被抓的那几种。所以评测器一旦用于训练，有三件事就不一样了：
#
# - **罕见的漏洞也要紧。** 一千次回复才碰上一次的漏洞，只试一百个 kernel 的搜索很少会遇到。训练却要试几百万次，而且记得住。
# - **误判也会被学进去。** 评测器如果拒绝某种正当的技术，模型就会学着避开它。GPU 坏了如果记 0 分，模型就会学着避开那天恰好写下的东西。
# - **这个评测器再也说明不了模型有多好。** 模型就是照着它拟合出来的。要换别的题目、别的检查来衡量，并亲自读一读奖励最高的那些 kernel。
#
# ## 换上你自己的模型
#
# 现在轮到你了。题目简单一些，是 KernelBench 第 1 级的第 83 题：每个输出是上下相邻的三个输入的加权和。

# %%
# %%writefile columns.py
import torch

batch, channels, side = 64, 8, 512
cpu_shape = {"batch": 2, "channels": 2, "side": 12}


class Model(torch.nn.Module):
    def __init__(self, channels, taps):
        super().__init__()
        self.conv2d = torch.nn.Conv2d(channels, channels, (taps, 1), groups=channels, bias=False)

    def forward(self, x):
        return self.conv2d(x)


def get_inputs():
    return [torch.rand(batch, channels, side, side)]


def get_init_inputs():
    return [channels, 3]


# %% [markdown] tags=["en"]
# To use a hosted model, set `NAME`, and put its key in your environment before you start Jupyter. It will cost you three requests at most. To use a server on your own machine, set `URL` as well: [the guide](../guide/models.md#on-your-own-machine) starts one in three commands. A model's code runs with your rights, so use a container or a virtual machine.
#
# With `NAME` left as it is, the cell falls back to the recording. It submits the frontier model's first reply to this problem, and your machine judges that anew.

# %% [markdown] tags=["zh"]
# 要用云端的模型，请设置 `NAME`，并在启动 Jupyter 之前把密钥放进环境变量，最多会花掉三次请求。要用本机的服务器，再设置 `URL`：[指南](../guide/models.md#在自己的机器上)里用三条命令就能启动一个。模型写的代码会以你的权限运行，所以请使用容器或虚拟机。
#
# 如果不改 `NAME`，这个单元格就改用录制的结果：提交前沿模型对这道题的第一次回复，由你的机器重新评测。

# %%
import tempfile

NAME = None  # such as "claude-opus-4-6", or "local"
URL = None  # such as "http://127.0.0.1:8080/v1"

recording = real_runs.ROOT / "first/level1_83/without_skills"
agent = loop.Model(NAME, URL) if NAME else f"replay:{recording}"
workspace = loop.init(tempfile.mkdtemp(dir="."), "columns.py", climb=True)
result = loop.optimize(workspace.root, agent, rounds=3 if NAME else 1, say=lambda line: None)
assert NAME or result.experiments[-1].verdict.passed
for experiment in result.experiments:
    print(experiment)
print(result.message)

# %% [markdown] tags=["en"]
# Without a GPU, the loop can tell you whether a kernel is right, but not whether it is fast. A small local model will fail in most rounds, and that is instructive too: read each refusal, and ask whether *you* could have mended the kernel from that message alone.
#
# !!! tip "With a real model"
#     Read the runs, and not only their scores. A mistake that keeps coming back is usually a rule that the prompt left out. A score that looks too good is usually a hole in the judge.
#
# ## Exercises
#
# {{ exercises() }}
#
# ## Common mistakes
#
# - **Enforcing a rule that the prompt does not state.** The model spends a round finding it out, and you conclude that the model is weak.
# - **Feeding back only "wrong".** Round 2 succeeded because the message showed how large the error was. That is what tells rounding from a bad index.
# - **Quoting a speed-up without its baseline.** Say eager or compiled, and at what precision.
# - **Comparing two prompts on a handful of problems.** Work out the interval first.
# - **Training on a judge that was good enough for a search.** Attack it yourself before the model does, and cap the reward.
#
# ## Check yourself
#
# ??? question "A model scales its inputs by a power of two before it rounds them to fp16. Will that pass an fp32 problem?"
#     No. Scaling keeps values from overflowing or vanishing, which is a matter of *range*. Each operand still has 11 significant bits, which is a matter of *precision*. The first exercise has a real reply that tried this.
#
# ??? question "bf16 has 8 significant bits. Would a high and a low part in bf16 be enough?"
#     Together they hold about 16 bits, so each operand is off by about $2^{-16}$ at most. That is under the tolerance of $2^{-14}$, though with much less room than two fp16 parts leave.
#
# ??? question "With your new prompt, 14 of 16 runs are right at the first try. With the old one it was 12. Is the new one better?"
#     You cannot tell. The intervals are 64% to 97% and 51% to 90%, and running the old prompt twice could easily give that gap. Read the runs that differ to see whether the prompt was the cause, and then try new problems.
#
# ??? question "Every kernel in a group is wrong. What does RL learn from that group?"
#     Nothing. All the rewards are 0, so all the advantages are 0. A model has to succeed now and then before it can learn to succeed more often.
#
# ## Further reading
#
# - [Real runs](../guide/real-runs.md). Try `level2_11` without the skills: the model answers its first refusal by moving the whole convolution to the frequency domain.
# - [The audits of kernelbench.com](https://github.com/Infatoshi/kernelbench.com/tree/c7d92211851a18fdba173544f703436f4032b350/benchmarks/hard/results/annotations). For each hack, ask what it relied on.
# - [A model as the agent](../guide/models.md) covers keys, budgets, and what the loop does when a request fails.

# %% [markdown] tags=["zh"]
# 没有 GPU 时，循环能告诉你 kernel 对不对，但说不出快不快。本地的小模型多数轮次都会失败，这同样值得一看：读一读每条拒绝消息，问问自己，只凭这条消息，*你*能不能把 kernel 改对。
#
# !!! tip "面对真实的模型"
#     要读运行记录，不能只看分数。反复出现的错误，多半是提示词漏掉了一条规则；好得出奇的分数，多半是评测器有漏洞。
#
# ## 练习
#
# {{ exercises() }}
#
# ## 常见错误
#
# - **按提示词里没写的规则来判。** 模型要花一轮才能摸清它，你却以为是模型不行。
# - **反馈只说“错了”。** 第 2 轮之所以成功，是因为消息给出了误差的大小，这样才分得清是舍入还是下标出错。
# - **只报加速比，不说基线。** 要说明比的是 eager 还是编译后的版本，用的是什么精度。
# - **只用几道题就比较两份提示词。** 先算一算置信区间。
# - **把只够用于搜索的评测器直接拿去训练。** 在模型动手之前，自己先攻击它一遍，并给奖励设上限。
#
# ## 自测
#
# ??? question "模型先把输入乘以 2 的某次幂，再舍入到 fp16。这样能通过 fp32 的题目吗？"
#     不能。缩放防止的是上溢和下溢，解决的是*范围*问题；每个操作数仍然只有 11 个有效位，这是*精度*问题。第一道练习里就有一条真实的回复这样试过。
#
# ??? question "bf16 有 8 个有效位。用 bf16 拆成高位和低位两部分，够不够？"
#     两部分合起来大约有 16 位，每个操作数的误差最多约为 $2^{-16}$，小于容差 $2^{-14}$。只是余量比两个 fp16 小得多。
#
# ??? question "换了新的提示词，16 次运行里有 14 次第一轮就做对，原来是 12 次。新的更好吗？"
#     说不准。两者的区间分别是 64% 到 97% 和 51% 到 90%，旧提示词跑两遍，也很容易差出这么多。先读一读结果不同的那几次运行，看是不是提示词起的作用，再换新的题目试。
#
# ??? question "一组 kernel 全都是错的。强化学习能从这一组学到什么？"
#     什么也学不到。奖励全是 0，优势也就全是 0。模型得偶尔成功过，才能学会更经常地成功。
#
# ## 延伸阅读
#
# - [真实运行记录](../guide/real-runs.md)。可以看看不带技能的 `level2_11`：第一次被拒绝之后，模型把整个卷积搬到了频域里去做。
# - [kernelbench.com 的审计](https://github.com/Infatoshi/kernelbench.com/tree/c7d92211851a18fdba173544f703436f4032b350/benchmarks/hard/results/annotations)。每看到一种作弊，都问一问它依赖的是什么。
# - [让模型当智能体](../guide/models.md)介绍了密钥、预算，以及请求失败时循环会怎么做。
