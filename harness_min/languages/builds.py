"""What the languages report when they compile for GPUs that need not be there."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

# target -> the most shared memory (on AMD, LDS) that one block may have
TARGETS = {"sm_80": 163 * 1024, "sm_90": 227 * 1024, "gfx942": 64 * 1024}

_DEBUG_LINE = re.compile(r"^\s*(\.loc\s|\.file\s|\.cfi_|\$L__(tmp|func_)|\.Ltmp).*\n", re.MULTILINE)


@dataclass(frozen=True)
class KernelBuild:
    """One kernel, specialised as it was launched, for one target."""

    kernel: str
    language: str  # triton or cuda
    target: str
    launch: str  # what tells this launch from others: constants, warps or threads
    signature: dict[str, str] = field(default_factory=dict)
    registers: int | None = None  # per thread; on AMD, vector registers
    spill_bytes: int | None = None  # per thread
    shared_bytes: int | None = None  # per block
    assembly: str = field(default="", repr=False)  # PTX, or AMD assembly
    error: str = ""

    @property
    def fits(self) -> bool:
        return self.shared_bytes is not None and self.shared_bytes <= TARGETS[self.target]


@dataclass
class Recorder:
    """Collects builds, each under a key that tells a repeated launch from a new one."""

    targets: Sequence[str]
    execute: bool  # also run the kernels on the CPU, for host code that needs their results
    builds: dict[object, KernelBuild] = field(default_factory=dict)


def readable(assembly: str) -> str:
    """Drop the debugging information, which is most of the text."""
    code = re.split(r"^\s*\.section\s+\.debug_", assembly, maxsplit=1, flags=re.MULTILINE)[0]
    return re.sub(r"\n{3,}", "\n\n", _DEBUG_LINE.sub("", code)).strip() + "\n"
