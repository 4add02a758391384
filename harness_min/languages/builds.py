"""What the languages report when they compile for GPUs that need not be there."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

# target -> the most shared memory (on AMD, LDS) that one block may have
TARGETS = {
    "sm_75": 64 * 1024,
    "sm_80": 163 * 1024,
    "sm_86": 99 * 1024,
    "sm_89": 99 * 1024,
    "sm_90": 227 * 1024,
    "sm_100": 227 * 1024,
    "sm_103": 227 * 1024,
    "sm_120": 99 * 1024,
    "sm_121": 99 * 1024,
    "gfx942": 64 * 1024,
}
DEFAULT_TARGETS = ("sm_80", "sm_90", "gfx942")

_DEBUG_LINE = re.compile(r"^\s*(\.loc\s|\.file\s|\.cfi_|\$L__(tmp|func_)|\.Ltmp).*\n", re.MULTILINE)


@dataclass(frozen=True)
class KernelBuild:
    """One kernel, specialised as it was launched, for one target."""

    kernel: str
    language: str  # triton, gluon or cuda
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

    @property
    def nvidia_targets(self) -> list[str]:
        return [name for name in self.targets if name.startswith("sm_")]

    @property
    def host_target(self) -> str:
        """The GPU that the candidate's host code is told it has. That code runs only once."""
        chosen = self.nvidia_targets
        return chosen[0] if chosen and "sm_90" not in chosen else "sm_90"


def readable(assembly: str) -> str:
    """Drop the debugging information, which is most of the text."""
    code = re.split(r"^\s*\.section\s+\.debug_", assembly, maxsplit=1, flags=re.MULTILINE)[0]
    return re.sub(r"\n{3,}", "\n\n", _DEBUG_LINE.sub("", code)).strip() + "\n"
