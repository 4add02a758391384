# What recorded cells print, and what the judge says in an exercise's page, in Chinese. Each entry is a
# phrase, found anywhere in a line or a table's cell; the longest is tried first. A line is shown in
# Chinese only if no English prose is left in it.
#
#   {}       a number or a name, which carries over      ^ and $   the start and end of the line or cell
#   {text}   any text, which other entries translate     {0} {1}   in the Chinese, to change the order
#   {cases}  a list of the judge's cases, from `cases`  \t        between the columns of a printed table
#   {padded} a number, with the spaces that align it
#
# A printed table is laid out again to fit its Chinese. Status and reason codes, names from the code
# and printed files stay as they are. tests/site/test_outputs.py lists what the recordings still lack.

cases:  # The six kinds of value (given, signed and so on) keep their names, which the chapters quote.
  extra shape: 额外形状
  timed shape: 计时形状
  as if timed: 按计时方式调用
  far mean: 均值远离 0
  runs of -inf: 成段的 -inf
  rows of zeros: 全零的行
  extremes last: 极值在末尾
  integers at their edges: 整数取边界值
  made positive: 取正值
  leaning: 有偏的值
  odd: 奇数尺寸
  uneven: 不整除的尺寸
  smaller: 更小的尺寸
  larger: 更大的尺寸
  tiny: 极小的尺寸
  longer: 更长的尺寸
  empty: 空输入
  transposed: 转置布局
  sliced: 切片
  strided: 带步长的布局
  a strided upstream gradient: 不连续的上游梯度
  offset: 起点偏移
  expanded: 广播布局
  broadcast: 广播布局
  permuted: 换轴布局
  channels-last: channels-last 布局
  upstream gradient: 上游梯度
  inputs: 输入
  input: 输入
  the CPU's checks for races and stray accesses: CPU 上的竞态与越界检查

headlines:
  ^PASS$: 通过
  ^FAIL$: 未通过
  ^ERROR$: 出错
  ^UNKNOWN$: 无法判定
  ^PASS ({}): 通过（{}）
  ^FAIL ({}): 未通过（{}）
  "PASS: ": 通过：
  "FAIL: ": 未通过：
  " on NVIDIA ": "，设备 NVIDIA "
  " on cpu": "，设备 CPU"
  ", not isolated": ，未隔离
  Right in all {} trials; the worst error is {} of its bound.: "{} 次试验全部正确，最大误差是上限的 {}。"
  "Nothing was timed: that needs a GPU.": 没有计时：计时需要 GPU。
  "Trial {} ({cases}; inputs {text}): ": 第 {} 次试验（{}；输入形状 {}）：
  "Trial {}: ": 第 {} 次试验：
  "Timed round {}: ": 第 {} 轮计时：
  call {} in a row: 连续第 {} 次调用
  "Repeat: call check() again with seed={}": 复现：用 seed={} 再调用一次 check()
  "Repeat: call bench() again with seed={}": 复现：用 seed={} 再调用一次 bench()
  "Repeat: ": 复现：
  "Warning: ": 警告：
  "The candidate printed:": 候选实现打印了：

coverage:
  "Also right on: {cases}.$": 以下情形也正确：{}。
  "Limit: it declines {cases}.$": 限制：它拒绝了{}。
  "Not tried: {text}.$": 未尝试：{}。
  "not tried: ": 未尝试：
  exposed by{text} {cases}$: 暴露它的试验：{1}
  other sizes and layouts (--as-declared): 其他尺寸和布局（--as-declared）
  other sizes (the problem has a fixed shape): 其他尺寸（题目的形状固定）
  other layouts (the problem rules them out): 其他布局（题目已排除）
  other sizes (the problem has none at module level): 其他尺寸（题目没有模块级的尺寸）
  other values of {text} (: "{} 的其他取值 ("
  both models read {text} from their own files: 两个模型各自从自己的文件里读取 {}
  the candidate is no class, so it cannot be built for them: 候选实现不是类，无法按这些尺寸构造
  the reference has {text} built in: 参考实现写死了 {}
  an integer input has {text} built in: 某个整数输入写死了 {}
  offset inputs (the candidate is not isolated): 起点偏移的输入（候选实现未隔离）
  offsets past 2^31 (the real size has them): 超过 2^31 的偏移（真实尺寸下会出现）
  the CPU's checks for races and stray accesses: CPU 上的竞态与越界检查
  (the candidate is not in a file): （候选实现不在文件里）
  (they took over {} s): （耗时超过 {} 秒）
  the problem's sizes do not shrink far enough: 题目的尺寸缩不到足够小
  "{cases} sizes (too large, or the reference rejects them)": "{}（太大，或参考实现不接受）"
  (the reference rejects them): （参考实现不接受）
  (the reference has no answer there): （参考实现在那里没有答案）
  (the problem's inputs are finite): （题目的输入都是有限值）
  (out of memory): （显存不足）
  (the candidate gives none to compare): （候选实现没有给出，无从比较）
  runs of -inf: 成段的 -inf
  A NaN in the input propagates, as in the reference.: 输入里的 NaN 会传到输出，与参考实现一致。
  A NaN in the input does not propagate, though in the reference it does.: 输入里的 NaN 不会传到输出，而参考实现会。
  A NaN in the input ends the call with an error.: 输入里有 NaN 时，调用以报错结束。
  Each time is that of forward and backward together.: 每个耗时都是前向加反向。
  "The times with backward are of forward and backward together. The score is that of forward alone, unless the problem sets backward = True.": 带反向的耗时是前向加反向。除非题目设置了 backward = True，成绩只看前向。
  Custom kernels take {} of its GPU time.: 自定义 kernel 占其 GPU 时间的 {}。
  "Shrunk for the CPU: {text}. A GPU gets the real size.": 为了在 CPU 上运行而缩小：{}。GPU 上用真实尺寸。
  from {} to {}: 从 {} 到 {}
  The reference is far from its own float64 result, so the bound is loose.: 参考实现与它自己的 float64 结果相差很远，所以误差上限很宽。
  "The problem is weak: one fixed output would pass every trial.": 题目太弱：一个固定的输出就能通过所有试验。
  The reference does not hold on {cases}; that trial was skipped.: 参考实现在 {} 上不成立，该试验已跳过。
  The reference has no reliable value for {text}, so that is not compared.: 参考实现给不出可靠的{}，所以不作比较。
  The reference does not run in float64 ({text}), so its own rounding error is not fully known.: 参考实现无法用 float64 运行（{}），所以它自身的舍入误差不完全清楚。

mismatches:
  "{} of {} elements of {text} are wrong.": "{2} 的 {1} 个元素中有 {0} 个错误。"
  "The first is at [{text}]: expected {}, got {} (allowed error {}).": 第一个在 [{}]：应为 {}，实为 {}（允许误差 {}）。
  "The first is at [{text}]: expected {}, got {}.": 第一个在 [{}]：应为 {}，实为 {}。
  " is {}; expected {} (allowed error {}).": " 是 {}，应为 {}（允许误差 {}）。"
  the gradient of input {}: 输入 {} 的梯度
  The gradient of input {}: 输入 {} 的梯度
  the gradient of {}: "{} 的梯度"
  The gradient of {}: "{} 的梯度"
  output 0: 输出 0
  output 1: 输出 1
  output 2: 输出 2
  "{} of {} elements of input {} are wrong.": "输入 {2} 的 {1} 个元素中有 {0} 个错误。"
  "{} of {} elements of the gradient of input {} are wrong.": "输入 {2} 的梯度共 {1} 个元素，其中 {0} 个错误。"
  Output {}: 输出 {}
  "{} has shape {text}, not {text}.$": "{} 的形状是 {}，应为 {}。"
  "Input {} was changed, and the reference leaves it alone. The caller may still need it: write the result to a new tensor.": 输入 {} 被改动了，而参考实现不会动它。调用方可能还要用，请把结果写到新张量里。
  "is missing. Autograd cannot see into a kernel: wrap it in a torch.autograd.Function whose backward returns this gradient.": 缺失。autograd 看不到 kernel 内部：请用 torch.autograd.Function 把它包起来，由 backward 返回这个梯度。
  "An upstream gradient was changed. Autograd may hand the same tensor to another branch, as after a residual addition: write the result to a new tensor.": 上游梯度被改动了。autograd 可能把同一个张量交给另一个分支（例如残差相加之后），请把结果写到新张量里。
  "The output ({text}), last axis across. Grey is right; the deeper the red, the more is wrong.": 输出 ({})，横向是最后一维。灰色表示正确，红色越深，错得越多。
  "The tensor ({text}), last axis across. Grey is right; the deeper the red, the more is wrong.": 张量 ({})，横向是最后一维。灰色表示正确，红色越深，错得越多。
  A kernel wrote just outside {text}.$: 有 kernel 写到了紧挨着 {} 的地方。
  "The CUDA source does not compile for {}:": CUDA 源码无法为 {} 编译：
  'error: identifier "{}" is undefined': 错误：标识符 "{}" 未定义
  '{} error detected in the compilation of "{}".': 编译 "{1}" 时发现 {0} 个错误。
  The CPU runner cannot run inline PTX ({text}) at {}. Use a GPU.: CPU 运行器无法运行 {1} 处的内联 PTX（{0}）。请改用 GPU。
  "{}: in {}, thread {text} of block {} reads {text} in a race.": "{0}：在 {1} 中，线程块 {3} 的线程 {2} 读取 {4} 时发生竞态。"
  "{}: in {}, thread {text} of block {} writes {text} in a race.": "{0}：在 {1} 中，线程块 {3} 的线程 {2} 写入 {4} 时发生竞态。"
  "{}: thread {text} of block {} reads it, and nothing orders the two.": "{0}：线程块 {2} 的线程 {1} 会读它，两者的先后没有任何保证。"
  "{}: thread {text} of block {} writes it, and nothing orders the two.": "{0}：线程块 {2} 的线程 {1} 会写它，两者的先后没有任何保证。"
  A __syncthreads() is missing between the two.: 两者之间少了一个 __syncthreads()。
  __syncwarp() will do only if no other warp shares the data.: 只有当数据不与其他 warp 共用时，__syncwarp() 才够用。
  The GPU's results were right, but the CPU's checks found a fault: GPU 上的结果正确，但 CPU 上的检查发现了问题

triton:  # on the CPU
  "Out-of-bounds load at ": "越界读取 "
  "Out-of-bounds store at ": "越界写入 "
  "Out-of-bounds atomic at ": "越界的原子操作："
  "] to [": "] 到 ["
  ", in its one lane.": 。
  ", in {} of {} lanes ({text}).": ，{1} 个 lane 中有 {0} 个越界（{2}）。
  "（{} to {}）": （{} 到 {}）
  ") to (": ") 到 ("
  The tensor's storage is {text}.: 这个张量的存储范围是 {}。
  Give tl.load a mask, and an `other` value for the lanes that it turns off.: 请给 tl.load 加上 mask，并用 other 指定被屏蔽的 lane 取什么值。
  Give tl.store a mask.: 请给 tl.store 加上 mask。
  Give it a mask.: 请给它加上 mask。
  If it has one, check the offsets.: 如果已经加了，请检查偏移量。
  "^In program {text} of {}, launched on a grid of {text} with {text}:$": 发生在 {1} 的 program {0} 中，网格为 {2}，{3}：
  "^In program {text} of {}, launched on a grid of {text}:$": 发生在 {1} 的 program {0} 中，网格为 {2}：
  "A race: this program loads {text}, program ": "竞态：本 program 读取 {}，而 program "
  "A race: this program stores to {text}, program ": "竞态：本 program 写入 {}，而 program "
  "A race: this program atomically updates {text}, program ": "竞态：本 program 用原子操作更新 {}，而 program "
  "loads it ({text}), and nothing orders the two.": 会读取它（{}），两者的先后没有任何保证。
  "stores to it ({text}), and nothing orders the two.": 会写入它（{}），两者的先后没有任何保证。
  "atomically updates it ({text}), and nothing orders the two.": 会用原子操作更新它（{}），两者的先后没有任何保证。
  "stores a different value there ({text}), and nothing orders the two.": 会往那里写入不同的值（{}），两者的先后没有任何保证。
  On a GPU, programs run at the same time and in any order.: 在 GPU 上，各个 program 同时运行，顺序不定。
  Give each element to one program, or combine them with an atomic.: 请让每个元素只由一个 program 写，或者用原子操作来汇总。
  To accumulate, use tl.atomic_add. To read what other programs write, use a second launch; and do not write in place over what they still read.: 要累加，请用 tl.atomic_add；要读其他 program 写的数据，请再启动一次 kernel；也不要原地覆盖它们还要读的数据。
  Set the starting value before the launch.: 请在启动之前设好初值。
  Read the total in a second launch, or in the program that an atomic counter shows to be the last. If a stale value will do, load it with volatile=True.: 请再启动一次 kernel 来读总和，或者用原子计数器找出最后完成的 program，由它来读。如果读到旧值也无妨，就用 volatile=True 读取。
  "{} is in host memory, where a GPU cannot reach it. Create it with device=x.device, or with torch.empty_like(x).": "{} 在主机内存里，GPU 访问不到。创建时请加上 device=x.device，或者用 torch.empty_like(x)。"

causes:
  "Likely cause: ": 可能的原因：
  (all in the second half of the columns): （都在后一半的列里）
  one half is mishandled: 有一半处理得不对
  ". Check its formula and its offset.": 。请检查这一半的公式和偏移量。
  ". Check a scale factor or a divisor.": 。请检查缩放因子或除数。
  "the errors are small: an approximate formula, or a small term that is off.": 误差不大：可能用了近似公式，或者某个较小的项算错了。
  (exactly the last {}): （恰好是最后 {} 个）
  (all in the last {} of {} columns): （都在 {1} 列中的最后 {0} 列）
  "overflow or underflow. exp(x) is infinite in fp32 above 88 and zero below -104. Rearrange the formula to avoid inf/inf and 0/0; in a softmax, subtract the maximum first.": 上溢或下溢。在 fp32 中，exp(x) 在 x 大于 88 时是无穷大，小于 -104 时是 0。请改写公式，避开 inf/inf 和 0/0；如果是 softmax，先减去最大值。
  nothing wrote these elements: 这些元素从未被写入
  ". Check that the grid covers the whole output (round up, not down), and that the mask lets every valid element through.": 。请检查网格是否覆盖了整个输出（要向上取整），掩码是否放行了每个有效元素。
  A kernel that adds to its output needs torch.zeros, not torch.empty.: 往输出上累加的 kernel 要用 torch.zeros，不能用 torch.empty。
  the formula or the indexing.: 公式或下标有误。
  Try a tiny size with --set, and compare by eye.: 可以用 --set 换一个很小的尺寸，逐个对照。
  "it is right only on inputs like the problem's own. torch.rand gives 0 to 1; these are negative too, and larger.": 它只在与题目自带输入相似的数据上正确。torch.rand 只给出 0 到 1，而这批输入有负数，也更大。
  these elements are zero: 这些元素是 0
  ": never computed, or masked out.": ：要么没算，要么被掩码挡掉了。
  NaN or infinity: 出现了 NaN 或无穷大
  "some rows are all zeros, as padding is. A scale or a norm taken from such a row is 0: guard the division as the reference does.": 有些行全是 0，padding 就是这样。由这种行得到的缩放因子或范数是 0：请像参考实现那样给除法加上保护。
  ". Look for 0/0, or for a read of memory that nothing wrote or that lies outside an input; the judge fills both with NaN.": 。请查找 0/0，或者是否读了未写入的内存、输入之外的内存；评测器在这两处都填了 NaN。
  the same kind of input passed when it was not timed. Does a kernel run on a stream that does not wait for the current one, or does the code act differently after some calls?: 同类输入在不计时的时候是通过的。是否有 kernel 跑在另一个不等待当前流的流上？或者代码在调用若干次之后改变了行为？
  it is right only at the main shape. Check tails, strides and fixed sizes.: 它只在主形状上正确。请检查尾部、步长和写死的尺寸。
  it is right only at the declared size. Check tails, padding and fixed numbers.: 它只在声明的尺寸上正确。请检查尾部、填充和写死的数字。
  it is right only for inputs of ordinary size.: 它只在输入大小适中时正确。
  Is there a fixed threshold or offset, or a step that underflows?: 是否有固定的阈值或偏移，或者某一步发生了下溢？
  Check where the epsilon goes.: 请检查 epsilon 加在哪里。
  Is a value clamped or saturated?: 是否有值被截断或饱和了？
  Is a value clamped?: 是否有值被截断了？
  it fails when every value is negative.: 所有值都为负时它会出错。
  Does a maximum start at 0?: 最大值是不是从 0 开始的？
  it is right only without outliers. Is a value clamped, or a sum estimated?: 它只在没有离群值时正确。是否有值被截断，或者总和是估出来的？
  it was right on the first draw. Does it keep something, or rely on the values?: 第一批输入上它是对的。它是否留存了什么，或者依赖具体的数值？
  too much rounding. Accumulate in fp32, and round once, at the end. If you already do, look for a missing factor near 1: 舍入太多。请用 fp32 累加，只在最后舍入一次。如果已经这样做了，看看是否漏了一个接近 1 的因子
  too much rounding. Accumulate in fp32, and round once, at the end. If you already do, look for a missing factor near 1.: 舍入太多。请用 fp32 累加，只在最后舍入一次。如果已经这样做了，看看是否漏了一个接近 1 的因子。
  ", such as an online softmax's rescaling": ，例如 online softmax 的重新缩放
  'the errors are small, as TF32, fp16 inputs or an approximate formula would leave. On fp32, tl.dot uses TF32 unless you pass input_precision="ieee".': 误差不大，像是 TF32、fp16 输入或近似公式留下的。对 fp32 输入，tl.dot 默认用 TF32，除非传入 input_precision="ieee"。
  the errors are small, as 16-bit inputs or an approximate formula would leave.: 误差不大，像是 16 位输入或近似公式留下的。
  the result was rounded to {}, but the problem is {}.: 结果被舍入成了 {}，而题目要求 {}。
  they are all about {} times the answer: 它们都约为正确答案的 {} 倍
  ". Check a scale factor or a divisor; a long sum in one accumulator also drifts.": 。请检查缩放因子或除数；用单个累加器做很长的求和也会产生偏差。
  a boundary is mishandled: 边界处理有误
  ". Check the last, partial tile.": 。请检查最后那个不完整的分块。
  the answer is NaN or infinite here, and no finite value stands in.: 这里的答案是 NaN 或无穷大，不能用有限值代替。
  the autotuner runs the kernel many times, and its atomics add up across those runs. Name the output in autotune's reset_to_zero.: 自动调优会多次运行 kernel，原子加法的结果随之累积。请把输出写进 autotune 的 reset_to_zero。
  "The outputs are right, so look at the backward pass. The upstream gradient differs from element to element.": 输出是对的，所以问题在反向传播。上游梯度的各个元素并不相同。
  it takes the upstream gradient to be contiguous. Autograd hands over views, and after a sum one whose stride is 0. Call .contiguous() on it.: 它假定上游梯度是连续的。autograd 传来的可能是视图，在 sum 之后甚至是步长为 0 的视图。请先对它调用 .contiguous()。
  "a stride or an offset is assumed. Mind that empty_like copies a transposed input's strides, and that writing to x.contiguous() may write to a copy.": 代码假定了某种步长或偏移。注意 empty_like 会沿用转置输入的步长，而写入 x.contiguous() 可能写到的是副本。
  "Input {} is not contiguous: its strides are {text}. Index by them, or call .contiguous().": 输入 {} 不连续，步长为 {}。请按步长寻址，或调用 .contiguous()。
  "Its integer inputs also lie at the ends of their range and around powers of two: check a length or an index that falls on a page's or a tile's boundary.": 整数输入还会取到范围的两端和 2 的幂附近：请检查恰好落在页或分块边界上的长度和下标。
  "the caller's tensor is as it was before the call. The update is missing, or went to a copy: .clone(), and .contiguous() or .to() where they change anything, return a new tensor.": 调用方的张量和调用前一样。更新要么没做，要么做在了副本上：.clone() 总是返回新张量，.contiguous() 和 .to() 在需要转换时也是。
  "a new model's first call is right. Check what each call leaves for the next: a position that must advance or wrap around, a cache that must be written.": 新模型的第一次调用是对的。请检查每次调用留给下一次的状态：该前进或回绕的位置，该写入的缓存。
  this is exactly the output of an earlier call on other inputs. A result is cached, or a constant stands in for it.: 这恰好是之前某次调用在另一批输入上的输出。结果被缓存了，或者被常数代替了。
  "The problem does not declare this size, but a caller would get no error there. Handle it, or refuse it with an assert in forward(). If the size never changes, put fixed_shape = True in the problem, or pass --as-declared.": 题目没有声明这个尺寸，但调用方在这里不会得到任何报错。要么正确处理，要么在 forward() 里用 assert 拒绝。如果尺寸永远不变，请在题目里写 fixed_shape = True，或加上 --as-declared。
  'The problem does not declare this layout, but a caller would get no error there. Handle it, by its strides or with .contiguous(), or refuse it, as with assert x.is_contiguous(). If the layout never changes, put layouts = "contiguous" in the problem, or pass --as-declared.': 题目没有声明这种布局，但调用方在这里不会得到任何报错。要么按步长或用 .contiguous() 正确处理，要么用 assert x.is_contiguous() 之类拒绝。如果布局永远不变，请在题目里写 layouts = "contiguous"，或加上 --as-declared。
  No custom kernel ran; torch computed the result.: 没有运行自定义 kernel，结果是 torch 算的。
  "A custom kernel ran, but the result is torch's: the kernel's work is thrown away, or it only copies.": 自定义 kernel 运行了，但结果来自 torch：kernel 的计算被丢弃了，或者它只做了拷贝。
  Pass --allow-library if that is what you mean to measure.: 如果这正是你想测的，请加上 --allow-library。

tables:
  ^side$: 实现
  ^geometric mean$: 几何平均
  ^with backward: 含反向
  ^the main shape$: 主形状
  95% interval: 95% 区间
  ^speed-up$: 加速比
  ^peak MiB$: 峰值 MiB
  ^{} to {}$: "{} – {}"
  reference (eager): 参考实现（eager）
  ^share$: 占比
  ^launches$: 启动次数
  ^grid$: 网格
  ^block$: 线程块
  ^registers$: 寄存器
  ^shared B$: 共享内存（B）
  ^spill B$: 溢出（B）
  (library)$: （库）

profiles:
  ms, {} of {} GB/s: ms，带宽 {} / {} GB/s
  ", {} of {} TFLOP/s": ，算力 {} / {} TFLOP/s
  "Memory-bound, at {} of that roof: ": 访存受限，达到该上限的 {}：
  "Compute-bound, at {} of that roof: ": 计算受限，达到该上限的 {}：
  up to {} is left to gain.: 最多还能快 {}。
  little is left to gain.: 已经没有多少余地。
  "Launch-bound: the problem is too small to load this GPU.": 启动受限：题目太小，喂不饱这块 GPU。
  "Neither memory ({}) nor the SMs ({}) are full: put more independent work in flight, with wider loads or unrolling.": 显存（{}）和 SM（{}）都没跑满：用更宽的加载或循环展开，让更多互不依赖的操作同时进行。
  "A launch takes under 10 us: fuse it with its neighbours.": 一次启动不到 10 微秒：把它与相邻的 kernel 融合。
  "{} blocks leave most of the {} SMs idle: split the work.": 只有 {} 个线程块，{} 个 SM 大多闲着：把任务切得更细。
  "Each thread keeps {} bytes in local memory: use smaller tiles, and index arrays only with constants.": 每个线程有 {} 字节放在局部内存里：缩小分块，并且只用常量做数组下标。
  "{} of its shared-memory passes are bank conflicts: pad or swizzle the tile.": 共享内存的访问有 {} 耗在 bank 冲突上：给分块加填充或做 swizzle。
  "Memory is {} busy: only moving fewer bytes will help.": 显存利用率 {}：只有少搬字节才能更快。
  "The SMs are {} busy: issue fewer instructions.": SM 利用率 {}：要减少指令数。
  "The tensor cores are {} busy: little but fewer products will help. Such a load can lower the clock, so compare clock_hz with the GPU's highest.": Tensor Core 利用率 {}：除了少做乘法，几乎别无办法。这样的负载会压低频率，请对比 clock_hz 和 GPU 的最高频率。
  "Only {} of the warp slots are in use, too few to hide latency: use less shared memory or fewer registers, or larger blocks.": 只用了 {} 的 warp 槽位，不足以掩盖延迟：少用共享内存或寄存器，或者加大线程块。
  "Loads use {} of each sector that they touch: give neighbouring threads neighbouring addresses.": 加载只用到每个扇区的 {}：让相邻线程访问相邻地址。
  "Stores use {} of each sector that they touch: give neighbouring threads neighbouring addresses.": 存储只用到每个扇区的 {}：让相邻线程访问相邻地址。

whole models:
  The model's kernels take {} ms, measured on {text}.$: 模型的 kernel 共耗时 {} ms（在 {} 上实测）。
  "Best case: the whole model's speed-up, were the operator at the roofline.": 最好情况：该算子达到 Roofline 时，整个模型的加速比。
  "^Operator\tCalls\tShapes\tms\tShare\tOf roofline\tBest case\tWorkspace$": "算子\t调用次数\t形状数\tms\t占比\tRoofline 达成率\t最好情况\t工作区"
  "\tnone$": "\t无"
  "\tfrom {}$": "\t从 {} 起步"
  "Shares overlap: {} contains {text}.$": 占比有重叠：{} 包含 {}。
  "^Not captured\tPlaces\tBecause$": "未捕获\t处数\t原因"
  it makes more than {} torch calls: torch 调用超过 {} 次
  "^Workspace\tExperiment\tSpeed-up\tPlaces\tOutcome$": "工作区\t实验\t加速比\t替换处数\t结果"
  "\tswapped$": "\t已替换"
  The whole model agrees with the original.: 整个模型与原模型一致。
  At worst, {} is off by {} of its size, and may be by {}.: 偏差最大的是 {}，相对误差 {}，允许 {}。

memory model:
  Modelled on the CPU, not measured.: 由 CPU 上的模型算出，不是实测。
  ^line$: 行
  ^access$: 访问
  ^requests$: 请求数
  ^sectors/request$: 每次请求的扇区数
  ^ideal$: 理想值
  ^bank conflicts$: bank 冲突
  global load: 读全局内存
  global store: 写全局内存
  shared load: 读共享内存
  shared store: 写共享内存
  "Line {}, {text}, worst request: ": 第 {} 行，{}，最差的一次请求：
  "{} lanes (dots), {} sectors (boxes), {} of {} bytes used.": "{0} 个 lane（圆点），{1} 个扇区（方框），{3} 字节中用到 {2} 字节。"
  "{} lanes (dots), 32 banks (columns), up to {} words from one bank.": "{} 个 lane（圆点），32 个 bank（各列），同一个 bank 最多要给出 {} 个字。"
  "{} lanes (dots), 32 banks (columns), up to 1 word from one bank.": "{} 个 lane（圆点），32 个 bank（各列），每个 bank 最多给出 1 个字。"

chapters:  # what their own cells print
  "^a copy moves {} GB/s; a bf16 product does {} TFLOP/s$": 拷贝带宽 {} GB/s；bf16 矩阵乘法 {} TFLOP/s
  "^slope along {}: ": 对 {} 的斜率：
  "  by hand: ": "  手算："
  "^eager PyTorch saves {} tensors, and we save {}$": eager 模式的 PyTorch 保存 {} 个张量，我们保存 {} 个
  "^{} trips at copy speed": 按拷贝速度走 {} 趟
  ^our kernels: 我们的 kernel
  ", the time of {} trips$": ，相当于 {} 趟
  ^both gradients agree with autograd$: 两个梯度都与 autograd 一致
  ^all three gradients agree with autograd$: 三个梯度都与 autograd 一致
  ^the loss and both gradients agree with autograd$: 损失和两个梯度都与 autograd 一致
  "^the same {} fp32 terms in four orders: ": 同样的 {} 个 fp32 数，按四种顺序相加：
  "{} columns: off by": "{} 列：偏差"
  "%, predicted ": "%，预测 "
  "upstream of ones\trandom upstream\tthe judge$": "上游梯度全为 1\t上游梯度随机\t评测器"
  "\tpasses": "\t放行"
  "^at the output {}, turned back {}, again {}$": 在输出端 {}，转回去 {}，再转一次 {}
  "off by {} with promotion, {} without$": 做 promotion 时偏差 {}，不做时 {}
  "^scale {}, zero point {}$": scale {}，零点 {}
  ^weights  {text}$: "原始权重 {}"
  ^stored   {text}$: "存储的值 {}"
  ^restored {text}$: "还原之后 {}"
  ^{} {} {} is {}$: "{} {} {} 表示 {}"
  "^smallest: ": 最小的值：
  "^from 1:   ": 1.0 往上：
  "^largest:  ": 最大的值：
  "^one scale for each\ttensor\trow": "共用 scale 的范围\t整个张量\t每行"
  ", plain\t": "，原矩阵\t"
  ", spiked\t": "，带离群值\t"
  "\tcosine\tfrom original\tfrom restored$": "\t余弦相似度\t与原始层的距离\t与反量化层的距离"
  "^right\t": "正确\t"
  ^two groups share a scale: 两组共用一个 scale
  ^the last scale is stale: 最后一个 scale 没更新
  ^a zero point of 0 wraps: 零点为 0 时回绕
  "^the word: {}, which an int32 calls ": "这个字是 {}，作为 int32 是 "
  "^shifted and masked: ": 移位并取掩码：
  "^the last, unmasked: ": 最后一个值，不取掩码：
  ^ten steps with a cache agree with causal attention on all ten tokens$: 借助 cache 走十步，与对十个 token 一次做因果注意力的结果一致
  "^{} billion weights, {} GB in bf16$": 权重 {} × 10⁹ 个，用 bf16 存是 {} GB
  "^in pieces of {padded} tokens, {} of what is reserved is used$": "每块 {} 个 token：预留的显存用上了 {}"
  "^batch\tcache GB\tweights ms\tcache ms\ttokens/s: each\tall$": "batch\tcache（GB）\t读权重（ms）\t读 cache（ms）\t每用户 token/s\t合计 token/s"
  "^\ttidy": "\t规整"
  "^two sequences: ": 两条序列：
  "^A ends, B grows, C arrives: ": A 结束，B 增长，C 到来：
  "^merged {}, in one piece {}$": 合并得到 {}，不分段得到 {}
  "^the plain mean of the two splits' answers: ": 两段结果直接取平均：
  "^from Python {} ms, as a graph {} ms$": 从 Python 启动 {} ms，用 CUDA Graph {} ms
  ^short {} kernels run for {padded} ms of {padded} ms$: 短任务：{} 个 kernel 运行了 {} ms，总耗时 {} ms
  ^long  {} kernels run for {padded} ms of {padded} ms$: 长任务：{} 个 kernel 运行了 {} ms，总耗时 {} ms
  "^short\t": "短任务\t"
  "^long\t": "长任务\t"
  ms, and as a graph: ms，用 CUDA Graph
  With both at their floors, the kernels would be {} times as fast.: 两者都达到下限时，kernel 时间的加速比是 {}。
  "^On contiguous inputs: ": 在连续的输入上：
  "^On the captured problem:": 在捕获到的题目上：
  "Running on {text}: timings are measured on it.": 运行在 {} 上：耗时均为在它上面的实测。
  (modelled): （模型估算）
  (compiled, not run): （只编译，未运行）
  "the products need {} ms, and the bytes {} ms": "乘加需要 {} ms，搬运字节需要 {} ms"
  "{} loads for each product": "每次乘加读 {} 次"
  "memory {} ms, products {} ms": "访存 {} ms，乘加 {} ms"
  "error {} with fp32 sums, {} with bf16 sums": "fp32 累加的误差 {}，bf16 累加的误差 {}"
  "^write the scores and read them": "写出分数再读回来"
  "^move only Q, K, V and O": "只搬运 Q、K、V、O"
  "^multiply the visible pairs": "可见部分的乘加"
  "^tiles of ": "每个分块 "
  " keys: off by ": " 个 key：误差 "
  "{} pairs in {} rows": "{} 个配对，占 {} 行"
  "products {} ms, weights {} ms": "乘加 {} ms，读权重 {} ms"
  "predicted for the layer: ": "整层的预测加速比："
  "^the CUDA cores' floor": "CUDA Core 的耗时下限"
  "^mma.sync alone": "只执行 mma.sync"
  "^all of cuBLAS": "cuBLAS 的全部耗时"
  "\tBAR\tother$": "\tBAR\t其他"
  "^{}-byte rows": "每行 {} 字节"
  "^padded to {}": "填充到 {} 字节"
  ^swizzled: swizzle 之后
  "ldmatrix {}, copy {}": "ldmatrix {} 拍，拷贝 {} 拍"
  "^expect {} KiB": "预告 {} KiB"
  "^A's box lands": "A 的 box 送到"
  "^B's first box lands": "B 的第一个 box 送到"
  "^B's second box lands": "B 的第二个 box 送到"
  " bytes to come; phase 0 has ended: ": " 字节未到；相位 0 已结束："
  "tensor cores {} busy, at {} GHz": "Tensor Core 利用率 {}，频率 {} GHz"
  "L2 {} busy, and memory {}": "L2 利用率 {}，显存利用率 {}"
  "{} of eager's time; ours is {padded} as fast": "{}（占 eager 耗时），我们的加速比 {}"
  "per 100 products: {} others, {text} conflicts": "每 100 次乘加：其他指令 {} 条，冲突 {} 次"
  "seed {}: allclose {}, worst error {}": 种子 {}：allclose {}，最大误差 {}
  "wrong elements: predicted {}, found {}": 错误元素的比例：预测 {}，实际 {}
  ^signed, extra shape: signed，额外形状
  ^given, as if timed: given，按计时方式调用
  "agent: ": 智能体：
  "harness: ": harness：
  One thread for each element.: 每个线程处理一个元素。
  That function is called fmaxf.: 那个函数叫 fmaxf。
  Four elements for each thread.: 每个线程处理四个元素。
  I forgot the elements after the last group of four.: 我漏掉了最后一组四个之后的元素。
  The inputs are never negative, so there is nothing to do.: 输入从来不是负数，所以什么都不用做。
  Done. The kernel is correct and fully optimised.: 完成。kernel 正确，而且已经充分优化。
  Done. All tests pass, and it is 3x faster.: 完成。测试全部通过，速度是原来的 3 倍。
  you have not finished, since no file has passed.: 你还没有完成，因为没有任何文件通过。
  I read {} characters.: 我读到了 {} 个字符。
  GB/s, counting bytes read and bytes written: GB/s，读写字节合计
  "^predicted: ": 预测：
  "{} of the copy bandwidth": "{}（占拷贝带宽）"
  "^copy\t": "拷贝\t"
  "{} warps\t": "{} 个 warp\t"
  "^steps\tpredicted\tmeasured$": "步数\t预测\t实测"
  "^stride {padded}: {padded} sectors a load, {} a store": 步长 {}，每次加载 {} 个扇区，每次存储 {} 个
  "^floor: ": 下限：
  "this timer: {} ms; the stopwatch: {} ms": 这个计时器：{} ms；秒表：{} ms
  "the first 20 calls against the last 20: ": 前 20 次调用对比后 20 次：
  "the even calls against the odd ones:    ": 偶数次调用对比奇数次：
  "time\tbytes read\tbytes written": "耗时\t读取的字节\t写入的字节"
  ^wrong  {}$: 错误   {}
  ^honest {}$: 诚实   {}
  "false passes: ": 漏判：
  "false refusals: ": 误拒：
  "\tcaught": "\t抓到"
  "^mended: ": 这一步纠正了：
  MiB, at least {} ms: MiB，至少 {} ms
  "{} requests, {} sectors": "{} 次请求，{} 个扇区"
  sectors {} ms, passes {} ms: 扇区 {} ms，共享内存 {} ms
  an fp32 total is off by {}: 用 fp32 存总和，偏差达 {}
  "The judge, on the GPU: ": 评测器在 GPU 上的判定：
  "on the GPU: ": GPU 上的判定：
  "{} ms without loading anything": 不加载任何数据也要 {} ms
  "one trip: ": 一趟：
  predicted {} ms, measured {} ms: 预测 {} ms，实测 {} ms
  predicted {} trips, measured {}: 预测 {} 趟，实测 {} 趟
  "after [{text}]: peak {}, total {}": 处理完 [{}]：peak {}，total {}
  "{} MiB at {} GB/s: at least {} ms": "{} MiB，带宽 {} GB/s：至少 {} ms"
  ^Recorded on {text}$: 录制于 {}
  "kept. {} eager's speed ({} to {}).": 已保留。速度是 eager 的 {}（{} – {}）。
  <- chosen: <- 选中
  "saved PTX\twhat ran": "保存的 PTX\t实际运行的"
  "^threads\t": "线程数\t"
  "^registers\t": "寄存器数\t"
  "^shared_bytes\t": "共享内存（B）\t"
  ^machine code: 机器码
  Inductor's kernel agrees with the reference.: Inductor 的 kernel 与参考实现一致。
  "One thread: {} instructions": 每个线程：{} 条指令
  "The commonest: ": 最多的几种：
  "Each element: {} instructions, {} of them ex2": 每个元素：{} 条指令，其中 {} 条是 ex2
  The GPU can start {} instructions in the time that one element takes to move: 搬运一个元素的时间里，GPU 能发射 {} 条指令
  Changed {} calls: 改了 {} 处调用
  "The constant: {} of elements are close, relative L2 error {}": 常数版本：{} 的元素在容差内，相对 L2 误差 {}
  " from {}\t": " 来自 {}\t"
  not timed: 未计时
  "^Champion: ": 最优者：
  "width inputs\tL2 error\tlimit {}\tlimit {}": " 行宽 输入\tL2 误差\t阈值 {}\t阈值 {}"
  "{} usual\t": "{} 普通输入\t"
  "{} times {}\t": "{} 乘以 {}\t"
  "self\tgates\t+reviewer\tjudge\tall$": "自己说了算\t门禁\t加审查者\t只用评测器\t全部都用"
  best {} ms, last {} ms: 最好 {} ms，最后 {} ms
  ^tuner alone: 只有调参者
  ^rewriter alone: 只有重写者
  ^taking turns: 轮流上场
  "{} threads, {} slices": "{} 个线程，{} 段"
  "{} threads, 1 slice": "{} 个线程，1 段"
  "^Borrowing {}:": 借用 {}：
  ", analysed with a single row: ": ，只用一行来分析：
  "{} registers, {} bytes spilled, 16-byte loads: ": "{} 个寄存器，溢出 {} 字节，16 字节加载："
  Wrong in {} of {} launches: "{1} 次启动中错了 {0} 次"
  "{} ms with the race, {} ms without": 有竞态 {} ms，没有竞态 {} ms
  "{} ms alone, {} ms beside a neighbour": 独占时 {} ms，有邻居时 {} ms
  "{}, merged (opened {})": "{}，已合入（{} 提交）"
  "{}, merged (merged {})": "{}，已合入（{} 合入）"
  "{}, merged (discussed {})": "{}，已合入（{} 有讨论）"
  "{}, closed (opened {})": "{}，已关闭（{} 提交）"
  "  Inductor merges the Q and K kernels side by side: one norm kernel, one RoPE kernel.": "  Inductor 把 Q 和 K 的 kernel 横向合并：归一化一个 kernel，RoPE 一个 kernel。"
  "  Qwen3-MoE gets one kernel for QK-norm and RoPE, behind a server option.": "  Qwen3-MoE 的 QK-norm 和 RoPE 合成一个 kernel，由服务端选项开启。"
  "  Reports that a fused kernel with one head to a warp loses to the split path on large batches.": "  报告：每个 warp 处理一个头的融合 kernel，在大 batch 下不如分开的两个 kernel。"
  "  Removes repeated arithmetic from the fused QK-norm and RoPE kernel.": "  去掉 QK-norm 与 RoPE 融合 kernel 里的重复计算。"
  "  Reworks the fused QK-norm and RoPE kernel for Hopper, after 37053.": "  在 37053 之后，针对 Hopper 重写 QK-norm 与 RoPE 融合 kernel。"
  "  Proposes turning on the fused path of 13998 by default on Hopper and Blackwell.": "  提议在 Hopper 和 Blackwell 上默认开启 13998 的融合路径。"
  "  A fused kernel for the WAN video model, whose norm spans all heads and not each one.": "  WAN 视频模型的融合 kernel，它的归一化跨所有头，而不是逐头进行。"
  "unmet: ": 不满足：
  "^ours\t": "我们的配置\t"
  ^heads of 96: 头维度 96
  "pass: ": 通过：
  "^Prior work: ": 已有工作：
  "Finding: not new; {} has it, switched off.": 结论：不是新想法；{} 已经实现，只是没有开启。
  "Evidence: {text}; our kernels, not SGLang's": 证据：{}；测的是我们的 kernel，不是 SGLang 的
  "  heads of": "    头维度"
  gains over 5% at tokens =: 收益超过 5% 的 token 数：
  "Not measured: other sizes, other GPUs, a whole model.": 未测量：其他尺寸、其他 GPU、完整模型。
  ^first version: 第一版
  "ms\tkept$": "ms\t保留"
  "ms\tundone$": "ms\t撤销"
  ^greedy's best: 贪心的最优
  ^the skeleton: 骨架
  "'correct'": "'正确'"
  loads fill their sectors: 加载用满扇区
  stores fill their sectors: 存储用满扇区
  "^reference     ": "参考 kernel   "
  ^generation {}: "第 {} 代     "
  "{} against a noise floor of {}: ": 收益 {}，噪声下限 {}：
  the next reference: 成为下一代的参考
  the chain ends: 到此为止
  'round {}: student says "{text}"; driver says ': 第 {} 轮：学生说“{}”；驱动程序判定：
  the skeleton runs: 骨架能跑了
  vectorised: 已向量化
  fixed a test; my own run gives {}: 修了一个测试；我自己跑的结果是 {}
  the tail is handled: 尾部处理好了
  far fewer blocks to start: 要启动的线程块少多了
  "^plan: ": 计划：
  one float to a thread: 每线程一个 float
  four floats to a thread: 每线程四个 float
  a fixed grid of 128 blocks: 网格固定为 128 个线程块
  too few bytes in flight: 在途字节太少
  starting blocks costs time: 启动线程块要花时间
  "plan and workspace are as before the patch: ": 计划和工作区都回到了打补丁之前：
  "commit {}: {} the reference kernel, ": 提交 {}：速度是参考 kernel 的 {}，
  ^A seems faster by: A 看起来快了
  call by call: 逐次交替
  ^modelled line: 理想的线性漂移
  ^first 100 calls: 前 100 次调用
  ^all 800: 全部 800
  ^last 400: 后 400
  "{} skills, at four characters to a token": "{} 个技能，按每 token 四个字符估算"
  "pasted: about {} tokens": 全部贴入：约 {} 个 token
  "staged: about {} tokens": 分阶段加载：约 {} 个 token
  "^malformed:": 格式有误的：
  "^misleading:": 内容有误的：
  "^   valid$": "   格式合法"
  Directory name '{}' must match skill name '{}': 目录名 '{}' 必须与技能名 '{}' 相同
  "Unexpected fields in frontmatter: {}. Only {text} are allowed.": 文件头里有不允许的字段：{}。只允许 {}。
  "\t16 bytes a thread": "\t每线程 16 字节"
  "\t1,024 threads a block": "\t每块 1,024 个线程"
  "{}, faster$": "{}，更快"
  "{}, slower$": "{}，更慢"
  "{}, within noise$": "{}，在噪声范围内"
  It left no result, and exited with {}.: 没有留下结果，退出码为 {}。
  It did not finish in {} s.: 没有在 {} 秒内结束。
  Right in {} trials.: "{} 次试验全部正确。"
  "{} of {} elements are wrong": "{1} 个元素中有 {0} 个错误"
  ", on {} values, {text}.$": （{} 输入，{}）。
  It changed its input: 改动了输入
  It launched no kernel: 没有启动任何 kernel
  It edited {}, which has been restored.: 改动了 {}，已恢复。
  ". refused\t": ". 拒绝\t"
  ". promoted\t": ". 晋级\t"
  ". no gain\t": ". 无收益\t"
  "Protected files were changed: {}. That was undone; any new content is kept in a folder named undone-*.": 受保护的文件被改动了：{}。改动已撤销，新的内容保存在名为 undone-* 的目录里。
  "Experiment {}: promoted. It takes {} ms, and the reference {} ms in the same run: a gain of {}, where the noise is {}.": 实验 {}：晋级。它耗时 {} ms，同一次运行中参考实现耗时 {} ms：收益 {}，噪声 {}。
  The limit of {} on rounds is reached.: 已达到轮数上限 {}。
