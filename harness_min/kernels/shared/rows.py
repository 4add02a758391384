"""Launch rows.cu: choose how many threads share a row, and build the kernel for that choice."""

import functools
import math
from pathlib import Path
from typing import Any, NamedTuple

import torch

from harness_min import cuda
from harness_min.kernels.shared import hopper
from harness_min.kernels.shared.tiles import WARP, as_rows, multiprocessors

C_TYPES = {torch.bfloat16: "__nv_bfloat16", torch.float16: "__half", torch.float32: "float"}
PACK_BYTES = 16
MOST_HELD = 8  # packs: 32 registers, of the 64 that a thread has when 1,024 share an SM
# With fewer packs than this to an SM, a call is one trip to memory long, and bandwidth is idle.
FEW_PACKS = 2048
NORMS = ("rmsnorm", "layernorm")


class Team(NamedTuple):
    """How a row is dealt out. rows.cu explains each field."""

    lanes: int
    held: int
    cluster: int
    threads: int
    blocks: int
    early: int


@functools.lru_cache(maxsize=1024)
def choose(operator: str, rows: int, packs: int, sms: int, clusters: bool) -> Team | None:
    """Return None for a row that no team can hold.

    With little work, only latency counts: a row is spread over many threads and SMs. With much,
    each thread keeps several loads in flight, and blocks are small enough for a few to share an
    SM, so that one loads while another reduces.
    """
    little = rows * packs < FEW_PACKS * sms
    cluster = 1
    if clusters and little and packs > 1024:
        cluster = min(8, _power_of_2(packs / 512), _power_of_2(sms / rows / 2))
    if clusters and packs > 512 * MOST_HELD * cluster:
        # By measurement: two blocks of 512 threads if they will do, and else blocks of 256.
        lanes = 512 if packs <= 2 * 512 * MOST_HELD else 256
        cluster = min(8, _power_of_2(packs / (lanes * MOST_HELD)))
    share = -(-packs // cluster)
    if share > 1024 * MOST_HELD:
        return None
    if operator in NORMS and cluster == 1:
        return _choose_for_norm(operator, packs, rows * packs / sms)
    if little:
        most = 1 if share <= 16 else 4 if share <= 4096 else MOST_HELD
    elif operator == "cross_entropy":  # it stores nothing, so it needs twice the loads in flight
        most = 4 if share < 96 else MOST_HELD
    else:
        most = 2 if share <= 16 else 4 if share <= 1024 else MOST_HELD
    lanes = _lanes(share, most)
    if little and share > 32:  # down to one pack a thread, while that leaves an SM only 512 threads
        spread = -(-rows * packs // (512 * sms))
        lanes = max(lanes, min(512, 32 * -(-share // (32 * spread))))
    held, threads = -(-share // lanes), lanes if lanes > 32 else 128
    registers = 64 if held > 4 and operator != "cross_entropy" else 48
    is_tight = held > 4 or (not little and held > 2 and lanes > 32 and operator != "softmax")
    blocks = max(1, min(16, 65536 // (threads * registers))) if is_tight else 1
    return Team(lanes, held, cluster, threads, blocks, int(held <= (4 if little else 2)))


def _choose_for_norm(operator: str, packs: int, packs_per_sm: float) -> Team:
    """Weigh idle lanes, the packs in a thread, the need for a barrier, and a block's size.

    These weights ranked the teams of 160 shapes best, on an H200.
    """
    little = packs_per_sm < FEW_PACKS
    best_held, widest = 1 if packs_per_sm < 512 else 2, 256 if little else 128
    idling = 20 if operator == "layernorm" else 2  # it does twice the work for each element

    def cost(lanes: int) -> float:
        held = -(-packs // lanes)
        idle, too_wide = lanes * held / packs - 1, max(0, math.log2(lanes / widest))
        return idling * idle + abs(math.log2(held / best_held)) + 1.1 * (lanes > 32) + 3 * too_wide

    candidates = [_lanes(packs, most) for most in (1, 2, 3, 4, 6, MOST_HELD)]
    lanes = min((lanes for lanes in candidates if lanes <= 1024), key=cost)
    held, threads = -(-packs // lanes), lanes if lanes > 32 else 128
    blocks = min(16, 1024 // threads) if held > 4 and lanes > 32 else 1
    early = held <= (1 if little else 4 if operator == "rmsnorm" else 2)
    return Team(lanes, held, 1, threads, blocks, int(early))


def _lanes(packs: int, most: int) -> int:
    """Return the fewest lanes that hold a row with `most` packs each: part of a warp, or warps."""
    return _power_of_2(packs / most) if packs <= 32 * most else 32 * -(-packs // (32 * most))


def launch(operator: str, x: torch.Tensor, *others: Any, team: Team | None = None) -> bool:
    """Run an operator on a matrix with contiguous rows. False if this kernel cannot take it."""
    rows, cols = x.shape
    ragged = bool((cols | x.stride(0)) * x.itemsize % PACK_BYTES) or any(
        y.data_ptr() % PACK_BYTES for y in (x, *others) if isinstance(y, torch.Tensor)
    )
    # A ragged row may begin anywhere within its first pack.
    packs = -(-(cols * x.itemsize + ragged * (PACK_BYTES - x.itemsize)) // PACK_BYTES)
    if not x.numel():
        return False
    team = team or choose(operator, rows, packs, multiprocessors(x), hopper.runs(x))
    if team is None:
        return False
    blocks = -(-rows // (team.threads // team.lanes)) * team.cluster
    kernel = _kernel(operator, x.dtype, team, ragged, cols if operator in NORMS else 0)
    kernel[blocks, team.threads](x, x.stride(0), rows, cols, *others)
    return True


def normalise(
    operator: str, in_triton: Any, x: torch.Tensor, parameters: list[torch.Tensor], eps: float
) -> torch.Tensor:
    """Run a norm here or, where that cannot be done, with its top Triton rung's kernel."""
    if any(parameter.shape != x.shape[-1:] for parameter in parameters):
        shapes = " and ".join(str(tuple(parameter.shape)) for parameter in parameters)
        raise ValueError(f"Rows of {x.shape[-1]} need as many weights, not {shapes}.")
    out, x = x.new_empty(x.shape), as_rows(x)
    if not (suits(x, *parameters) and launch(operator, x, out, *parameters, eps)):
        rows, cols = x.shape
        block = min(_power_of_2(cols), 16384)
        warps = max(1, block // (32 * WARP))  # 32 elements to a thread
        in_triton[(rows,)](
            x.contiguous(), *parameters, out, cols, eps, block, cols > block, num_warps=warps
        )
    return out


def suits(*tensors: torch.Tensor) -> bool:
    """Say whether these are on an NVIDIA GPU, and of one type. Elsewhere, a Triton rung serves."""
    first = tensors[0]
    if first.dtype not in C_TYPES:
        raise TypeError(f"Expected bfloat16, float16 or float32, not {first.dtype}.")
    # The storage is asked, since on a laptop the judge has a tensor pretend to be on a GPU.
    on_nvidia = first.untyped_storage().device.type == "cuda" and not torch.version.hip
    return on_nvidia and all(x.dtype == first.dtype for x in tensors)


@functools.cache
def _kernel(operator: str, dtype: torch.dtype, team: Team, ragged: bool, cols: int) -> cuda.Kernel:
    macros = {"operator": operator.upper(), "element": C_TYPES[dtype], "ragged": int(ragged)}
    macros["cols"] = cols
    if dtype.itemsize == 2:
        macros["pair"] = f"{C_TYPES[dtype]}2"
    options = [f"-D{name.upper()}={value}" for name, value in (macros | team._asdict()).items()]
    return cuda.compile(Path(__file__).with_suffix(".cu"), options)[operator]


def _power_of_2(least: float) -> int:
    """Return the first power of two that is at least `least`."""
    return 1 << max(0, -int(-least // 1) - 1).bit_length()
