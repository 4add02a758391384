# The reference page's help texts and summaries, by their English. A test keeps this complete.
A problem file whose Model is a whole model.: 一个题目文件，其中的 Model 是完整的模型。
A training step, not only the forward pass.: 捕获一个训练步，而不只是前向传播。
Rank a model's operators, and make a workspace for each that is worth a kernel.: 给模型的算子排序，并为每个值得写 kernel 的算子建立工作区。
Run a model on real inputs, rank its operators, and make a workspace for each in `out`.: 用真实输入运行模型，给它的算子排序，并在 `out` 中为每个算子建立工作区。
'Stop here. 0: at the first right kernel.': 达到这个加速比就停止；0 表示得到第一个正确的 kernel 即停止。
A KernelBench file, or a library problem's name.: KernelBench 文件，或 kernel 库中的题目名。
A file that defines ModelNew (or Model).: 定义了 ModelNew（或 Model）的文件。
A library problem or a KernelBench file.: kernel 库中的题目，或 KernelBench 文件。
'One round of a recorded run: the prompt, the model''s reply, and what the loop made of it.': 一次已录制的运行中的一轮：提示词、模型的回复，以及循环对它的处理结果。
Read a run, such as `first/level2_24/without_skills`, from its folder under `ROOT`.: 从 `ROOT` 下的目录读取一次运行，例如 `first/level2_24/without_skills`。
A line for LESSONS.md.: 写入 LESSONS.md 的一条经验。
A problem file, or the name of one in the library, at one size.: 某个尺寸下的一道题目，来自文件或 kernel 库。
A running kernel broke a rule of the GPU's memory or execution model.: kernel 运行时违反了 GPU 的内存模型或执行模型。
A skill cannot be found, read or installed.: 技能找不到、读不了或装不上。
A skill's folder.: 技能所在的目录。
A workspace, or an argument, cannot be used. The message says why.: 工作区或某个参数不可用，原因见错误信息。
Accept a candidate with no kernel of its own.: 允许候选实现不含自己的 kernel。
Add Nsight Compute's counters to the profile.: 在性能分析中加入 Nsight Compute 的计数器。
'An exercise. Default: the grader''s last next step.': 练习名。默认是评分程序上次给出的下一题。
Base of every error that building or launching a kernel raises.: 构建或启动 kernel 时抛出的所有错误的基类。
Begin here. Implies --climb.: 以这个文件为起点，同时启用 --climb。
Build CUDA C++ text, or the file at a Path, and return its kernels.: 编译 CUDA C++ 源码（字符串或 Path），返回其中的 kernel。
Build every kernel that a candidate file launches. Like `check`, this does not raise.: 编译候选实现启动的每一个 kernel。与 `check` 一样不抛异常。
Can veto, and declare the work done.: 审查者的命令。它可以否决晋级，也可以宣布完成。
Check a candidate, then time it against the reference. Exits as check does.: 先检查候选实现，再与参考实现对比计时。退出码同 check。
'Check a candidate, then time it against the reference. Takes `check`''s options, and:': 先检查候选实现，再与参考实现对比计时。接受 `check` 的全部选项，另有：
Check and time a candidate, then say what limits each kernel. Exits as check does.: 检查并计时，再指出每个 kernel 的瓶颈。退出码同 check。
Check skills against the Agent Skills format. This says nothing about their advice.: 检查技能是否符合 Agent Skills 格式，不评判其中的建议是否正确。
Compile a candidate's kernels with no GPU; show registers, spills and shared memory.: 不用 GPU 编译候选实现的 kernel，显示寄存器、寄存器溢出和共享内存用量。
'Compiles at once for each GPU. Default: one a core, to 8.': 每块 GPU 同时进行的编译数。默认每核一个，最多 8 个。
Copy the skills to where coding agents look. Copies that you have edited are left alone.: 把技能复制到编程智能体会查找的位置；你改过的副本不会被覆盖。
Count the sectors and bank conflicts of the launches on CPU tensors inside the block.: 统计 with 块内各次 CPU 张量上的启动访问了多少扇区、产生多少 bank 冲突。
Decide whether a candidate computes what a problem's reference computes.: 判断候选实现算出的结果是否与题目的参考实现一致。
Decide whether a candidate, or a folder of them, is right. Exits 0 pass, 1 fail, 2 error, 3 unknown.: 判断一个（或一个目录的）候选实现是否正确。退出码：0 pass，1 fail，2 error，3 unknown。
'Default: 10, or a whole replay.': 轮数。默认 10 轮；回放则默认放完为止。
Draw an operator into a new folder, and start the clock.: 抽一个算子写入新目录，并开始计时。
Draw on another workspace's patterns. Repeatable.: 借用另一个工作区学到的模式。可重复。
Extract into `out`, and leave alone what an earlier run settled there.: 提取到 `out`；之前已有结论的题目不再重做。
'For one problem: to compile, then to judge.': 每道题的时限，编译和评测各算一次。
For one turn of an agent or the reviewer.: 智能体或审查者每一轮的时限。
How candidates are judged. The options are those of `bench` and `profile`.: 候选实现的评测方式，选项与 `bench` 和 `profile` 相同。
If it is not promoted, put the best back.: 若未晋级，则恢复为当前最佳。
Install for all your projects.: 为你的所有项目安装。
'Install or update skills below a project''s root or a home. By default: all, for all.': 在项目根目录或用户主目录下安装或更新技能。默认为所有智能体安装全部技能。
? Judge solution/model_new.py against the best so far, and record it as an experiment. Exits 0 if it is right, promoted or not; 1 fail or tampering, 2 error, 3 unknown.
: 将 solution/model_new.py 与当前最佳对比评测，并记为一次实验。退出码：结果正确为 0（无论是否晋级），fail 或篡改为 1，error 为 2，unknown 为 3。
Judge solution/model_new.py against the best so far, and record it as the next experiment.: 将 solution/model_new.py 与当前最佳对比评测，并记为下一次实验。
Judge the answer, as often as you like. Exits 0 once one was right in time.: 评测答案，可以反复提交。只要有一次在时限内正确，退出码就是 0。
Keep the first right kernel even if the reference is faster.: 即使参考实现更快，也保留第一个正确的 kernel。
KernelBench files, folders of them, or library problems.: KernelBench 文件、存放它们的目录，或 kernel 库中的题目。
Let Inductor search far more configurations.: 让 Inductor 搜索多得多的配置。
? Let an agent propose, and the judge promote, until a stop rule holds. Run again to resume. Exits 0 if the workspace has a promoted kernel, 1 if it has none, 2 on an error.
: 由智能体提出候选、评测器决定晋级，直到触发停止规则；再次运行即可续跑。退出码：工作区里有晋级的 kernel 为 0，没有为 1，出错为 2。
List a workspace's experiments, and write its HTML report.: 列出工作区的实验，并生成 HTML 报告。
Make a workspace for optimising one problem. No file of yours is overwritten.: 为优化一道题目创建工作区，不会覆盖你的任何文件。
Make a workspace. Run again with the same arguments, it only adds the files that are missing.: 创建工作区。用相同参数再次运行时，只补上缺少的文件。
Make the argument for a `const __grid_constant__ CUtensorMap` parameter.: 为 `const __grid_constant__ CUtensorMap` 形参生成实参。
Measure this GPU's roofs, once per process. Raises Unsupported without a GPU.: 测量这块 GPU 的性能上限，每个进程只测一次。没有 GPU 时抛出 Unsupported。
Names the technique. Repeatable.: 所用手法的标签。可重复。
One Triton kernel, in the configuration that was launched.: 一个 Triton kernel，以及它实际启动时的配置。
One kernel. `kernel[blocks, threads, shared_bytes](*arguments)` launches it.: 一个 kernel，用 `kernel[blocks, threads, shared_bytes](*arguments)` 启动。
Override a size of the problem. Repeatable.: 覆盖题目的某个尺寸。可重复。
Print a file of the kernel library. Given only an operator, list its files.: 打印 kernel 库中的一个文件；只给算子名则列出它的文件。
Print one JSON object and nothing else.: 只输出一个 JSON 对象。
Print the PTX or AMD assembly too.: 同时打印 PTX 或 AMD 汇编。
Put every skill where Claude Code, Codex and Cursor look. Return the files written.: 把全部技能放到 Claude Code、Codex 和 Cursor 会查找的位置，返回写入的文件。
Read Nsight Compute's counters, if it is there.: 如果装有 Nsight Compute，则读取其计数器。
Read a folder of patterns, or a workspace's. Files with no front matter are passed over.: 读取一个目录或一个工作区里学到的模式，跳过没有 front matter 的文件。
Read a shipped skill by its name, or any skill by the Path of its folder.: 按名字读取自带的技能，或按目录的 Path 读取任意技能。
Read one extracted problem, such as extracted/kept/softmax.: 读取一道题的提取结果，如 extracted/kept/softmax。
Record and change nothing.: 不记录，也不做任何改动。
'Repeat an earlier run. Default: new and secret.': 复现之前的某次运行。默认使用新的保密种子。
'Repeatable. Default: all three.': 可重复。默认三个都选。
'Repeatable. Default: every skill.': 可重复。默认是全部技能。
'Repeatable: sm_75 to sm_121, or gfx942. Default: sm_80, sm_90, gfx942.': 可重复：sm_75 到 sm_121，或 gfx942。默认是 sm_80、sm_90 和 gfx942。
Return the outcome, the gain, and the noise, for two sides of one run.: 对同一次运行中的两方，返回比较结论、提升幅度和噪声。
'Rounds in a row with no promotion. Default: 5. 0: never.': 连续这么多轮没有晋级就停止。默认 5；0 表示不限。
Run a CUDA and a Triton kernel, and on a GPU measure its bandwidth and compute roofs.: 各运行一个 CUDA 和 Triton kernel；有 GPU 时再测量带宽和算力上限。
Run in the workspace, with the prompt on stdin; or replay, or replay:FOLDER. Give it twice, and the two take turns.: 智能体的命令：在工作区中运行，提示词从 stdin 传入；也可以是 replay 或 replay:FOLDER。给出两个则轮流上场。
Run rounds until a stop rule holds. After a kill, the same call goes on where it was.: 一轮轮运行，直到触发停止规则。被中途终止后，同样的调用会从断点继续。
? Save the Triton kernels and PTX that torch.compile writes. Needs an NVIDIA GPU. Exits 0 if some were kept, 1 if none was, 2 if a problem failed, 3 without a GPU.
: 保存 torch.compile 生成的 Triton kernel 和 PTX，需要 NVIDIA GPU。退出码：有保留结果为 0，没有为 1，有题目出错为 2，没有 GPU 为 3。
Say what is wrong with the form of the skill in a folder. An empty list means nothing.: 列出某个目录中的技能在格式上的问题；空列表表示没有问题。
Say what works on this machine, and measure the GPU's roofs.: 报告本机哪些功能可用，并测量 GPU 的性能上限。
Set a candidate against this GPU's measured roofs, kernel by kernel. Takes `bench`'s options.: 把候选实现的每个 kernel 与这块 GPU 实测的性能上限对比。接受 `bench` 的选项。
Show each skill's name, and when an agent should use it.: 列出每个技能的名字，以及智能体该在何时使用它。
Show one more hint for an exercise, each time that you ask.: 每运行一次，多显示一条练习提示。
Show the agents' output.: 显示智能体的输出。
Something that this machine should provide is missing or broken.: 本机应具备的某项条件缺失或损坏。
Such as softmax, or softmax/model.py.: 例如 softmax 或 softmax/model.py。
? Swap each workspace's best kernel into a model; verify and time the whole. Exits 1 if a kernel made the whole model wrong, and was left out.
: 把各工作区最好的 kernel 换入模型，再对整个模型做校验和计时。若有 kernel 使整个模型出错而被排除，退出码为 1。
Swap the best kernel of each workspace in `folder` into a model, and compare the whole.: 把 `folder` 中各工作区最好的 kernel 换入模型，并比较整个模型的结果。
The candidate's time, building included.: 候选实现的时限，包括编译时间。
The change, in one sentence.: 用一句话说明这次改动。
'The folder of answers. Default: answers/.': 答案目录，默认是 answers/。
The folder of the workspaces.: 存放各个工作区的目录。
The folder of this sitting.: 这次测验的目录。
The folder to write, and to resume from.: 输出目录，也用于续跑。
The kernel may be right, but this machine cannot run it faithfully.: kernel 可能是对的，但本机无法如实运行它。
'The kernels of one source: `lib.name`, or `lib["name<float, 4>"]` for a template.': 一份源码中的各个 kernel：用 `lib.name` 取得，模板则用 `lib["name<float, 4>"]`。
Make a workspace for this one alone. Repeatable.: 只为这个算子建工作区。可重复。
The language of the hints.: 提示所用的语言。
The language of the report.: 报告所用的语言。
The launch's shape or arguments do not fit the kernel or the GPU.: 启动的形状或参数与 kernel 或 GPU 不匹配。
The model, its inputs or the folder cannot be used. The message says why.: 模型、它的输入或目录不可用，原因见错误信息。
The operators, the one with the most to gain first, and what could not be captured.: 各个算子（可能收益最大的在前），以及未能捕获的部分。
'The project''s root. Default: here.': 项目根目录，默认是当前目录。
The record as it stood when this was opened. Opening changes nothing and needs no lock.: 打开那一刻的工作区记录。打开不会改动任何内容，也不需要加锁。
The source does not compile.: 源码无法编译。
The swaps in a model, which is changed in place until `undo`.: 模型中的各处替换。在 `undo` 之前，模型一直处于被原地修改的状态。
The time for all the rounds.: 所有轮次的总时限。
The workspace.: 工作区目录。
Time the reference under torch.compile too.: 同时为 torch.compile 编译后的参考实现计时。
Time this file too. Repeatable.: 同时为这个文件计时。可重复。
What the judge decided about one candidate, with its evidence.: 评测器对一个候选实现的判定及其证据。
What you expect, and why.: 你预期的结果和理由。
'With two folders: the JSON Lines file to write and resume from.': 评测两个目录时：写入结果并用于续跑的 JSON Lines 文件。
Write experiments/report.html, and return its path. It works while a loop is running.: 生成 experiments/report.html 并返回其路径；循环运行期间也可以调用。
auto or cuda for every GPU, or cuda:N.: auto 或 cuda 表示全部 GPU，也可以是 cuda:N。
auto, cpu, cuda or cuda:N. auto takes the idlest GPU.: auto、cpu、cuda 或 cuda:N。auto 会选最空闲的 GPU。
quick (100 calls) or full (1,000).: quick（100 次调用）或 full（1,000 次）。
Check and time a candidate with each combination of values. Exits 0 if any was timed.: 对候选实现的每一种取值组合做检查和计时。只要有一种完成了计时，退出码就是 0。
Check and time a candidate file with each combination of values for its constants.: 对候选文件中各常量的每一种取值组合做检查和计时。
Values for a constant of the candidate. Repeatable.: 候选实现中某个常量要尝试的取值。可重复。
Build a rung's ModelNew in this process, to call it as any other module.: 在当前进程里构建某个版本的 ModelNew，之后可以像普通模块一样调用。
Compile for `arch`, such as "sm_90a", with template `instances` such as "scale<float>".: 为 `arch`（如 "sm_90a"）编译，`instances` 给出要实例化的模板（如 "scale<float>"）。
"List an operator's rungs: the CUDA ones, then the Triton ones, each from the bottom.": 列出一个算子的各个版本：先 CUDA，后 Triton，各自从最简单的开始。
Name the device's own target. From Hopper on, the "a" unlocks instructions such as wgmma.: 给出这块设备的编译目标。从 Hopper 起，后缀 "a" 会启用 wgmma 等指令。
Picks the device, and moves into a scratch folder for the files that cells write.: 选择设备，并切换到一个临时目录，单元格写出的文件都放在那里。
Raise SetupError unless the interpreter computes known answers here.: 用已知答案检验解释器，不一致就抛出 SetupError。
Return the server for GPU or for CPU workers, starting it if need be.: 返回 GPU 或 CPU 工作进程的服务进程，必要时先启动它。
The CUDA C++ of a rung, such as "transpose/cuda_1_naive.py".: 某个版本（如 "transpose/cuda_1_naive.py"）的 CUDA C++ 源码。
A rung's lines, from the first that holds `first` to the next that holds `last`.: 某个版本的一段源码，从第一个含 `first` 的行起，到其后第一个含 `last` 的行止。
Judge and time some rungs in one run, plot their speeds, and keep the rows as `name`.: 在同一次运行里评测几个版本并计时，画出它们的速度，结果以 `name` 保存。
What one rung's CUDA C++ changes in another's.: 两个版本的 CUDA C++ 之间的差异。
A definition's .json, a task.yml, or its folder.: 定义文件（.json）、task.yml，或它们所在的文件夹。
Turn a SOL-ExecBench, flashinfer-bench or GPU MODE problem into a problem file.: 把 SOL-ExecBench、flashinfer-bench 或 GPU MODE 的题目转换成题目文件。
Where to write model.py.: model.py 的输出位置。
Run each launch inside the context that `observer(name, tensors)` returns.: 让每次 kernel 启动都在 `observer(name, tensors)` 返回的上下文里执行。
Try only the sizes and layouts that are declared.: 只试题目声明的尺寸和布局。
A language model, as an agent or as the reviewer.: 一个语言模型，可以担任智能体或审查者。
A model as the reviewer.: 由模型担任审查者。
A model that replies with a kernel, and has no shell.: 直接回复 kernel 的模型，它没有 shell。
An OpenAI-compatible server. The key is OPENAI_API_KEY.: 兼容 OpenAI 协议的服务，密钥取自 OPENAI_API_KEY。
Install the skills only for claude, codex or cursor.: 只为 claude、codex 或 cursor 安装技能。
Put back the problem and the records that you have edited, and return their paths.: 恢复被你改过的题目和记录，并返回它们的路径。
Put back the problem and the records that you have edited. Your versions are set aside.: 恢复被你改过的题目和记录，你的版本会另行保存。
Put the skills that fit into a model's prompt.: 把适用的技能放进模型的提示词。
Start no round once the models have cost so many dollars.: 模型的费用达到这么多美元后，不再开始新的一轮。
Start no round once the models have used so many tokens.: 模型用掉这么多 token 后，不再开始新的一轮。
Take credentials out of a workspace, its ledger included, and return the files that changed.: 从工作区（包括账本）中抹掉凭据，并返回有改动的文件。
Take credentials out of a workspace, its ledger included.: 从工作区（包括账本）中抹掉凭据。
Take this out too. Repeatable.: 这段文本也一并抹掉。可重复。
The most that a model's prompt may take.: 模型提示词的 token 上限。
The most that a model's reply may take.: 模型回复的 token 上限。
'The reviewer''s server. Default: --base-url.': 审查者所在的服务，默认同 --base-url。
'What can be read of a workspace: its settings, its experiments and the best of them.': 工作区里可以读取的内容：设置、各次实验，以及其中的最优者。
torch.compile's mode. reduce-overhead adds CUDA graphs.: torch.compile 的模式。reduce-overhead 会启用 CUDA graph。
