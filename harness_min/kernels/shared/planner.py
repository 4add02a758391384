"""Choose a product's plan by its shape: the one that a model of the GPU expects to be fastest.

A search would compile and time dozens of kernels for each new token count, and cannot run while a
CUDA graph is captured. The model needs no GPU, and always gives the same answer.

Its constants are fitted to timings of these plans on an H200, in bf16 and from a cold L2, at 1,500
shapes: many models' projections, at 1 to 6,000 tokens. The fit is by least squares, and then a
search for the fewest poor choices. They rank plans: they are not the card's specifications. To fit
them again, time the plans through linear's `multiply_into`.
"""

from collections.abc import Iterable, Iterator

from harness_min.kernels.shared.product import Plan, Variant, ceil_div

# What limits the walk along k. Times are in microseconds, and rates per microsecond.
CYCLES = 2040
SAG = 0.211  # with all SMs busy the clock falls, and a cycle is this much longer
FETCH_CYCLES = 0.11  # it falls further for each row fetched, which favours large tiles
TALL = 0.0124  # what a tile of more than 128 rows loses
HBM_BYTES = 4.07e6
L2_BYTES_OF_X, L2_BYTES_OF_WEIGHTS = 15.9e6, 25.5e6  # neighbouring blocks read the same weights
SPLIT_L2 = 1.32  # blocks that split k share less of what they read
CLUSTER_BYTES = 6.19e6  # weights that several clusters read come much more slowly
STEP, NEXT_BOX = 0.107, 0.0587  # one turn of the ring, and each further box in it
LATENCY = 0.368  # a wait that the ring's stages share
SHARPNESS = 4.86  # two limits that are close cost more than either: the norm that joins them
PROMOTION_CYCLES = 60  # in FP8, what the tensor cores lose each time a warpgroup adds up its sums

# What comes on top. The first three are for each result of a tile.
WRITE, GATHER, STALL = 8.12e-5, 2.12e-4, 2.14e-5
LAUNCH, NEXT_TILE, NEXT_BLOCK, SHARED_SM, SECOND_BOX = 5.15, 0.691, 1.5, 0.421, 0.0726
SPLIT, NEXT_RANGE = 0.217, 0.1

# A long product is held back by power, so a half-empty last wave costs it less than the model says,
# and smaller tiles more. From these sizes on, the widest tile was level in bf16 and ahead in FP8.
WIDEST = Plan(False, 2, 1, 256, persistent=True)
LONG_TOKENS, LONG_WAVES = 2048, 8


def dense_plans() -> Iterator[Plan]:
    """List the plans worth considering for two dense operands. Other kinds seldom won."""
    # For few tokens or few features: low tiles, and clusters that split k or share x.
    for cols in range(16, 161, 8):
        yield Plan(True, 1, 1, cols)
        if cols <= 96:
            yield Plan(True, 1, 1, cols, boxes=2)
    for cols in range(16, 161, 16):
        yield Plan(True, 1, 1, cols, split=2, boxes=2 if cols <= 96 else 1)
        if cols >= 64:
            yield from (Plan(True, 1, 1, cols, share_b=share) for share in (2, 4))
    yield Plan(True, 1, 1, 16, boxes=4)
    yield from (Plan(True, 2, 1, cols) for cols in (32, 48))
    yield from (Plan(True, 2, 1, cols, split=4) for cols in (64, 96, 128, 192, 256))
    yield from (Plan(True, 3, 1, cols, split=4) for cols in (128, 160, 192))
    for cols in range(16, 65, 16):
        yield from (Plan(True, 1, 1, cols, split, resident=2) for split in (1, 3, 4, 8))
        yield Plan(True, 2, 1, cols, boxes=2)
    for cols in range(64, 257, 16):
        if cols > 96:
            yield Plan(False, 1, 1, cols)
        yield Plan(True, 2, 1, cols, split=2)
        if cols % 32 == 0:
            yield Plan(True, 2, 1, cols, split=3)
    for cols in (*range(64, 129, 8), *range(144, 193, 16)):
        yield Plan(True, 2, 1, cols, split=2, share_a=2)
    # For tiles enough: every width that the registers hold, with tokens along either side.
    for cols in range(64, 257, 8):
        for swap in (True, False):
            yield Plan(swap, 2, 1, cols, persistent=True)
            if 104 <= cols <= 160:
                yield Plan(swap, 2, 2, cols, persistent=True)
        if cols <= 192:
            yield Plan(True, 3, 1, cols, persistent=True)
    yield from (Plan(False, 2, 1, cols, share_b=2, persistent=True) for cols in (192, 256))


PLANS = tuple(dense_plans())


def blocks_at_once(plan: Plan, sms: int) -> int:
    """A cluster lies within one GPC, whose SMs may not divide. These are the H200's counts."""
    return sms if plan.cluster <= 2 else max(1, sms * (117 if plan.cluster == 3 else 120) // 132)


def step_cycles(kernel: Variant, busy: float) -> float:
    """The tensor cores' time for one box along k, with the share `busy` of the SMs at work."""
    plan = kernel.plan
    wgmma = max(plan.cols / 2, 18 + plan.cols / 4)  # a narrow one waits for shared memory
    cycles = 4 * plan.rows / 64 * wgmma * (1 + SAG * busy + TALL * (plan.rows > 128))
    if kernel.scratch_registers:
        cycles += PROMOTION_CYCLES * plan.parts
    return cycles + FETCH_CYCLES * (plan.rows + plan.cols) * busy


def microseconds(kernel: Variant, tokens: int, features: int, boxes: int, sms: int) -> float:
    """Estimate a product's time. k is `boxes` times 128 bytes."""
    plan, layout = kernel.plan, kernel.layout
    down, across = ceil_div(tokens, plan.span[0]), ceil_div(features, plan.span[1])
    blocks = down * across * plan.cluster
    turns = ceil_div(blocks, blocks_at_once(plan, sms))  # the tiles of the busiest SM
    waves = ceil_div(turns, plan.resident)
    steps = ceil_div(boxes, plan.boxes * plan.split)

    x_bytes, weight_bytes = 128 * boxes * tokens, 128 * boxes * features
    in_l2 = x_bytes * across / L2_BYTES_OF_X + weight_bytes * down / L2_BYTES_OF_WEIGHTS
    clusters_contend = plan.cluster > 1 and down > 1
    clusters_contend &= not (plan.persistent and tokens >= LONG_TOKENS)  # no loss was seen there
    limits = [
        turns * steps * plan.boxes * step_cycles(kernel, blocks / turns / sms) / CYCLES,
        waves * steps * (STEP + NEXT_BOX * (plan.boxes - 1) + LATENCY / (layout["STAGES"] - 1)),
        (x_bytes + weight_bytes) / HBM_BYTES,
        in_l2 * (SPLIT_L2 if plan.split > 1 else 1),
        weight_bytes * down / CLUSTER_BYTES if clusters_contend else 0,
    ]
    walk: float = sum(limit**SHARPNESS for limit in limits) ** (1 / SHARPNESS)

    results = plan.rows * plan.cols
    ending = WRITE * results / plan.split
    if plan.split > 1:
        ending += SPLIT + NEXT_RANGE * (plan.split - 2) + GATHER * results * (1 - 1 / plan.split)
    between = NEXT_BLOCK + ending
    if plan.persistent:
        between = NEXT_TILE + STALL * results * (not layout["DEFER"])
    start = LAUNCH + SECOND_BOX * (plan.boxes - 1) + SHARED_SM * (turns > waves)
    return start + walk + (waves - 1) * between + ending


def suits(plan: Plan, tokens: int) -> bool:
    """Rule out what the model was not fitted to, or is known to rate too well."""
    if plan.persistent:
        return tokens > 32
    if plan.boxes > 2:
        return tokens <= plan.cols
    if plan.groups == 1 and not plan.swap:
        return 32 < tokens <= 640
    return plan.span[0] <= max(64, 2 * tokens) and tokens <= 4096


def fastest(kernels: Iterable[Variant], tokens: int, features: int, boxes: int, sms: int) -> Plan:
    suitable = [kernel for kernel in kernels if suits(kernel.plan, tokens) and kernel.fits]
    is_long = tokens >= LONG_TOKENS and tokens * features >= LONG_WAVES * sms * 128 * 256
    if is_long and any(kernel.plan == WIDEST for kernel in suitable):
        return WIDEST
    return min(suitable, key=lambda each: microseconds(each, tokens, features, boxes, sms)).plan
