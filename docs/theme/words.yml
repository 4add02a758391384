# The site's own wording. {names} are filled in by the code in pages/.
home: {en: Home, zh: 首页}
course: {en: Course, zh: 课程}
exercises: {en: Exercises, zh: 练习}
guide: {en: Guide, zh: 手册}
appendices: {en: Appendices, zh: 附录}
chapter: {en: "Chapter {number}", zh: "第 {number} 章"}
comma: {en: ", ", zh: 、}

download: {en: Download the notebook, zh: 下载 notebook}
recorded_on:
  en: "Outputs recorded on {gpu}, {date}, with {versions}."
  zh: "输出于 {date} 在 {gpu} 上录制（{versions}）。"
stale:
  en: >-
    The outputs and figures on this page are out of date: its code has changed since they were
    recorded. {placeholder} stands for a value that the recording lacks. To record them again, run
    `{command}` on a GPU.
  zh: 本页的输出和数字已经过时：录制之后代码又改动过。{placeholder} 表示录制结果里没有这个值。在 GPU 上运行 `{command}` 即可重新录制。
missing:
  en: >-
    This chapter has not been recorded on a GPU, so it shows no outputs, and {placeholder} stands
    for each measured value. To record it, run `{command}` on a GPU.
  zh: 本章还没有在 GPU 上录制，所以没有输出，实测值都显示为 {placeholder}。在 GPU 上运行 `{command}` 即可录制。
quotes_outdated:
  en: >-
    This page quotes a recording that is out of date or missing ({names}). {placeholder} stands for
    a value that it lacks.
  zh: 本页引用的录制结果已过时或不存在（{names}）。{placeholder} 表示缺少这个值。
cell_changed:
  en: This cell has changed since the recording, so it has no output.
  zh: 这个单元格在录制之后改动过，因此没有输出。
original_output: {en: The output as recorded, zh: 以上为译文，展开可看录制的英文原文}
needs_script: {en: This interactive figure needs JavaScript., zh: 这张交互图需要启用 JavaScript。}

how_to_run:
  en: >-
    **To run this notebook**, install the package into its kernel: `%pip install PATH`, where PATH
    is your copy of Kernel Agent Lab, or the wheel built from it. Without a GPU the kernels run on
    the CPU, which needs a C++ compiler, and the timings are recorded ones. The figures in the text
    come from the recording, and do not change when you run the cells.
  zh: "**运行这个 notebook** 之前，先把包装进它的 Python 环境：`%pip install PATH`，PATH 是你本地的 Kernel Agent Lab 目录，或由它构建的 wheel。没有 GPU 时，kernel 在 CPU 上运行（需要 C++ 编译器），计时则显示录制的结果。正文里的数字来自录制结果，不会随你重新运行而改变。重新运行后，输出和图中的标注会变回代码里的英文。"
links_are_local:
  en: Links to other pages of the course work while `make serve` is running.
  zh: 指向课程其他页面的链接，要在 `make serve` 运行期间才能打开。
widget_is_online:
  en: "*There is an interactive figure here on [this chapter's web page]({link}).*"
  zh: "此处有一张交互图，请到[本章的网页]({link})上查看。"

reason_columns:
  en: [Reason, Status, Exit, Meaning]
  zh: [原因码, 状态, 退出码, 含义]
glossary_columns:
  en: [Term, Meaning, Chapters]
  zh: [术语, 含义, 章节]
option_columns:
  en: [Argument, Meaning, Default]
  zh: [参数, 含义, 默认值]
required: {en: required, zh: 必填}
constants: {en: "Constants: {names}.", zh: "常量：{names}。"}
step:
  en: "**Read** {chapters}<br>**Solve** {exercises} ({minutes}\u00a0min)"
  zh: "**阅读** {chapters}<br>**练习** {exercises}（{minutes}\u00a0分钟）"
checked: {en: "Checked {date}.", zh: "核对于 {date}。"}
cited_in: {en: "Cited in chapter {chapters}.", zh: "见第 {chapters} 章。"}
exercise_columns:
  en: [Exercise, Level, Time, Runs on]
  zh: [练习, 层级, 用时, 环境]
minutes: {en: "{minutes}&nbsp;min", zh: "{minutes}&nbsp;分钟"}
needs_page: {en: Browser, zh: 浏览器}
needs_cpu: {en: CPU, zh: CPU}
needs_triton: {en: CPU + Triton, zh: CPU + Triton}
needs_gpu: {en: GPU, zh: GPU}
runs_on: {en: "Runs on: {needs}", zh: "环境：{needs}"}
exercises_begin:
  en: "New to kernels? Begin with [the first step]({name}.md)."
  zh: "没写过 kernel？请从[第 1 步]({name}.md)开始。"
exercises_intro:
  en: |-
    Each exercise is one short file to complete. Those marked **Browser** are graded in their own page, with nothing to install, and your answers stay in this browser.

    A checkout grades them all. [Install the project](../guide/install.md), and this command copies the starters into `answers/`, shows your progress and names the next step:

    ```sh
    pytest exercises{lang}
    ```

    Levels run from L1, checking one concept, to L4, putting several together.
  zh: |-
    每道练习都是补全一个短文件。标有**浏览器**的练习可以直接在网页里评分，什么都不用安装，答案只保存在这个浏览器里。

    在本地环境里，所有练习都能评分。[安装项目](../guide/install.md)之后，下面这条命令会把起始代码复制到 `answers/`，显示进度，并告诉你下一步做什么：

    ```sh
    pytest exercises{lang}
    ```

    层级从 L1（检验一个概念）到 L4（综合运用）。
skills: {en: Skills, zh: 技能}
skills_intro:
  en: >-
    Short instructions that a coding agent loads when its task calls for them. These pages are made
    from the very files that `harness-min skills install` copies. See [the guide](../guide/skills.md)
    to install them, and [chapter 17](../chapters/17_skills.md) to write your own.
  zh: 技能是一份份简短的说明，编程智能体在任务需要时才加载。这些页面直接由 `harness-min skills install` 所安装的文件生成。安装方法见[手册](../guide/skills.md)，如何自己编写见[第 17 章](../chapters/17_skills.md)。
skills_process: {en: The process, zh: 流程}
skills_tier: {en: Tuning tiers, zh: 分级调优}
skills_operator: {en: Operators, zh: 算子}
skill_columns: {en: [Skill, "What it does, and when"], zh: [技能, 内容与适用场合]}
skill_is:
  en: "This is `skills/{name}/SKILL.md`, as an agent reads it. [Install it](../guide/skills.md) with `harness-min skills install --only {name}`."
  zh: "下面是 `skills/{name}/SKILL.md` 的英文原文，与智能体读到的完全相同。用 `harness-min skills install --only {name}` 即可[安装](../guide/skills.md)。"
criteria: {en: Acceptance criteria, zh: 验收标准}
speed:
  en: On a GPU, a solved answer also earns a [speed grade](../guide/exercises.md#speed-grades), as a share of {what}.
  zh: 有 GPU 时，通过的答案还会得到[速度评级](../guide/exercises.md#速度评级)，对照基准：{what}。
speed_copy: {en: that GPU's copy bandwidth, zh: 这块 GPU 的拷贝带宽}
speed_reference: {en: PyTorch's speed, zh: PyTorch 的速度}
first_steps: {en: First steps in Triton, zh: Triton 入门练习}
your_answer: {en: Your answer, zh: 作答}
next_exercise: {en: "Next: {link}", zh: "下一步：{link}"}
in_a_checkout: {en: In a checkout, zh: 在本地环境作答}
moving_over:
  en: To go on from this page's answer, save it, and put the file in `answers/`. The checks are the same.
  zh: 想接着本页的答案继续做，就把它保存下来，放进 `answers/`。两边的检查完全相同。
needs_checkout:
  en: "**This exercise is graded in a checkout**, and not in the page: its checks need more than a browser has."
  zh: "**本题需要在本地环境评分**，不能在网页里完成：它的检查用到了浏览器里没有的工具。"
no_runtime:
  en: This copy of the site was built without its grader. Grade the exercise in a checkout.
  zh: 构建这份网站时没能取得评分所需的组件，请在本地环境里评分。
starter: {en: Starter, zh: 起始代码}
install_first:
  en: "You need a checkout with the project [installed](../guide/install.md): run `make setup` once, then `source .venv/bin/activate` in each new terminal."
  zh: 先在项目目录里完成[安装](../guide/install.md)：运行一次 `make setup`，之后每开一个新终端都执行 `source .venv/bin/activate`。
how_to_answer:
  en: The first run of this command copies the starter to `{answer}`. Edit that copy, and run the command again to have it graded.
  zh: 第一次运行下面的命令，起始代码会被复制到 `{answer}`。修改这份副本，再运行一次即可评分。
problem: {en: The problem file, zh: 题目文件}
hints: {en: Hints, zh: 提示}
hints_intro:
  en: Open one at a time; each gives more away. In a terminal, `{command}` shows them too.
  zh: 一次只看一条，越往后越接近答案。也可以在终端里用 `{command}` 查看。
hint: {en: "Hint {number}", zh: "提示 {number}"}
solution: {en: Solution, zh: 答案}
show_solution: {en: Show the solution and why it works, zh: 查看答案和讲解}

kernels: {en: Kernels, zh: kernel 库}
operators: {en: Operators, zh: 算子}
kernels_intro:
  en: >-
    The library that the chapters teach from. Each operator has a problem file and a ladder of
    kernels, in which every rung adds one idea to the rung below. All are model-written.
    [The results page](../guide/results.md) has their measured speeds.
  zh: 各章讲解所用的 kernel 都在这里。每个算子有一个题目文件和一组逐步优化的版本，每个版本只比前一个多一个想法。它们都由模型编写，实测速度见[实测结果](../guide/results.md)。
kernels_shared:
  en: Code that the kernels of several operators share.
  zh: 多个算子的 kernel 共用的代码。
operator_columns: {en: [Operator, What it computes, Files], zh: [算子, 计算内容, 文件数]}
kernel_columns: {en: [File, Its idea], zh: [文件, 思路]}
rung: {en: "{ladder} rung {number} of {count}", zh: "{ladder} 第 {number} 版，共 {count} 版"}
rung_below: {en: ← The rung below, zh: ← 上一版}
rung_above: {en: The rung above →, zh: 下一版 →}
entry_point:
  en: This is the operator's entry point, the one to use in real work.
  zh: 这是该算子的入口，实际使用时请选它。
try_kernel:
  en: "With the project [installed](../../guide/install.md), this checks it, and on a GPU also times it:"
  zh: "[安装](../../guide/install.md)之后，用下面的命令检查它是否正确；有 GPU 时还会计时："
kernel_uses: {en: "It uses {files}.", zh: "它用到了 {files}。"}
kernel_change: {en: The change from the rung below, zh: 相对上一版的改动}
kernel_rewritten: {en: Most of the file is new. Show the change anyway, zh: 文件大部分是重写的，展开可查看差异}
kernel_source: {en: The source, zh: 源码}
in_library: {en: "In the library: {links}", zh: "kernel 库：{links}"}

bar_reference: {en: PyTorch eager, zh: PyTorch eager}
bar_compiled: {en: torch.compile, zh: torch.compile}
bar_candidate: {en: This kernel, zh: 这个 kernel}
bar_rival: {en: Another kernel, zh: 另一个 kernel}
bar_roof: {en: A plain copy, zh: 单纯的拷贝}
workloads_title: {en: The entry points on real shapes, zh: 入口 kernel 在真实形状上的表现}
workloads_opening:
  en: >-
    An operator's entry point, `auto.py`, picks its kernel and tiles by shape. Here each runs on the
    shapes of real models, in one interleaved run of [the judge](judge.md#timing), from a cold L2
    cache. At every shape it is compared with whichever of its rivals is best there. A ratio above
    1 means that ours is faster or, for memory, smaller. Means are geometric.
  zh: >-
    每个算子的入口 `auto.py` 会按形状挑选 kernel 和分块。这里用真实模型的形状来测：各方在[评测器](judge.md#计时)的同一次交替测量中计时，L2
    缓存是冷的，每个形状都和该形状上最好的对照实现比。比值大于 1 表示我们更快（显存一项则是更省），平均值取几何平均。
workloads_method:
  en: >-
    torch.compile builds each shape by itself. Liger runs in forms that leave their inputs alone:
    its SwiGLU only where one projection made both halves ("packed"), and its norms only on rows of
    up to 65,536. Its cross-entropy waits for the GPU within a call, so its times include the host's.
    Attention's backward pass is timed together with its forward pass. Peak memory is all that a
    call allocates; for `linear_cross_entropy`, the gradients alone are more than the target.
    SwiGLU's lead comes from L2: its backward pass starts where the kernel before it ended. At 16
    tokens, `int4_gemm` is limited by unpacking, not by memory. In decoding, ours follows shuffled pages and
    appends the new token, while cuDNN reads a contiguous cache and appends nothing. Attention's
    shapes are (batch, query heads/key heads, length, head size).
  zh: >-
    torch.compile 对每个形状单独编译。Liger 一律采用不改写输入的形式：它的 SwiGLU 只在两半出自同一个投影（packed）时参与比较，归一化只测不超过
    65,536 的行长。它的交叉熵在调用中途会等待 GPU，所以耗时里含有主机的时间。注意力的反向与前向合在一起计时。显存峰值包括一次调用分配的全部显存；`linear_cross_entropy`
    光是梯度就已经超出了目标。SwiGLU 的领先来自 L2：它的反向从上一个 kernel 结束的位置开始。16 个 token 时，`int4_gemm` 的瓶颈是解包，而不是显存带宽。解码时，我们要按打乱的页读取并追加新
    token，cuDNN 读的则是连续的缓存，也不做追加。注意力的形状写作（batch，query 头数/key 头数，长度，头维度）。
workloads_columns:
  en: [Operator, Against the best of, Shapes, Mean, Its target, Worst, Its target, Met]
  zh: [算子, 对照（取最优）, 形状数, 平均, 平均的目标, 最差, 最差的目标, 达标]
workloads_backward: {en: forward and backward, zh: 前向加反向}
workloads_memory: {en: peak memory, zh: 显存峰值}
workloads_refused:
  en: "In {operator}, the judge refused a side ({side}: {reason}), so no target that needs it counts as met."
  zh: "{operator} 中有一方被评测器拒绝（{side}：{reason}），涉及它的目标都不算达标。"
workloads_caption:
  en: "{title}, against {against}. A bar to the left of 1 is a loss, and a dashed line marks a target other than 1."
  zh: "{title}，对照 {against}。伸向 1 左侧的条形表示我们落后，目标不是 1 时另用虚线标出。"
replay_guess: {en: "**Prediction:** {guess}", zh: "**预测：**{guess}"}
replay_result: {en: The result, zh: 结果}
replay_timed:
  en: "{ms:.3f} ms, which is {speedup:.2f} times the reference's speed."
  zh: "{ms:.3f} ms，速度是参考实现的 {speedup:.2f} 倍。"
replay_gain:
  en: " The gain over step {best}, the best so far, is {gain:+.2%}. The noise is {noise:.2%}."
  zh: "相对当前最佳（第 {best} 步）的收益是 {gain:+.2%}，噪声为 {noise:.2%}。"
replay_first:
  en: " There is no earlier kernel to beat, so it has no gain."
  zh: 此前还没有可以比较的 kernel，所以谈不上收益。
runs_with_skills: {en: With the skills, zh: 带技能}
runs_without_skills: {en: Without the skills, zh: 不带技能}
runs_rows:
  en:
    - Right at the first try
    - Right at the end
    - Speed-up over eager
    - Speed-up over torch.compile
    - Replies that the judge refused
    - Of those, `allclose` at 1e-2 accepts
    - Of those, `allclose` at 1e-4 accepts
  zh:
    - 第一次就做对
    - 最终做对
    - 相对 eager 的加速比
    - 相对 torch.compile 的加速比
    - 被评测器拒绝的回复
    - 其中 `allclose` 在 1e-2 下会接受的
    - 其中 `allclose` 在 1e-4 下会接受的
runs_count: {en: "{count} of {of}", zh: "{count}/{of}"}
runs_share:
  en: "{count} of {of} ({low:.0%} to {high:.0%})"
  zh: "{count}/{of}（{low:.0%} 到 {high:.0%}）"
runs_mean:
  en: "{mean:.1f}x ({low:.1f} to {high:.1f})"
  zh: "{mean:.1f} 倍（{low:.1f} 到 {high:.1f}）"
runs_links: {en: "[prompt]({prompt}) · [reply]({reply})", zh: "[提示词]({prompt}) · [回复]({reply})"}
replay_change: {en: The change from the step before, zh: 相对上一步的改动}
replay_file: {en: The file, zh: 完整文件}
