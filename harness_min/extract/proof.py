"""Show that a PTX file is that of the kernel that ran.

Two checks, each of which can fail. The file is assembled again, and must give the very machine code
that was loaded. And the GPU's tracer, which knows nothing of Inductor, must have seen a kernel of
that name, block size, register count and shared memory, as often and on the same grid.
"""

import hashlib
import math
import re
import struct
from types import SimpleNamespace
from typing import Any

from harness_min.backends import resources
from harness_min.extract.record import Kernel
from harness_min.languages.builds import readable

FACTS = ("name", "threads", "registers", "shared_bytes", "grid", "launches")
_FEWEST_TRACED_REGISTERS = 16  # the tracer reports 16 for a kernel that uses fewer
_FEWEST_LINKED_REGISTERS = 32  # a kernel that calls the driver, as an assertion does, gets these


def machine_code(cubin: bytes) -> str:
    """Hash a cubin's instructions. Its other sections hold file names and line numbers."""
    (start,) = struct.unpack_from("<Q", cubin, 0x28)
    size, count, names = struct.unpack_from("<HHH", cubin, 0x3A)
    sections = [struct.unpack_from("<I20xQQ", cubin, start + n * size) for n in range(count)]
    code = [
        cubin[offset : offset + length]
        for name, offset, length in sections
        if cubin.startswith(b".text.", sections[names][1] + name)
    ]
    if not any(code):
        raise ValueError("The cubin holds no instructions.")
    return hashlib.sha256(b"".join(code)).hexdigest()


def assemble(ptx: str, binary: Any) -> bytes:
    """Run ptxas with the options that Triton gave it for `binary`."""
    from triton.compiler import make_backend

    target = binary.metadata.target
    return bytes(make_backend(target).make_cubin(ptx, {}, binary.metadata, target.arch))


def ptx_to_save(binary: Any) -> tuple[str, bytes]:
    """Return the PTX and its cubin: without debugging lines, unless that changes the code."""
    for ptx in (readable(binary.asm["ptx"]), binary.asm["ptx"]):
        cubin = assemble(ptx, binary)
        if machine_code(cubin) == machine_code(binary.kernel):
            break
    return ptx, cubin


def built(ptx: str, cubin: bytes, binary: Any) -> dict[str, Any]:
    entry, threads = re.search(r"\.entry (\w+)", ptx), re.search(r"\.reqntid ([\d, ]+)", ptx)
    assert entry and threads, "Triton's PTX names its kernel and its block size"
    used = resources.of_triton(SimpleNamespace(asm={"cubin": cubin}, metadata=binary.metadata))
    linked = _FEWEST_LINKED_REGISTERS if ".extern .func" in ptx else 0
    return {
        "name": entry[1],
        "threads": math.prod(map(int, threads[1].split(","))),
        "registers": max(used.registers, linked),
        "shared_bytes": used.shared_bytes,
    }


def traced(name: str, rows: list[dict[str, Any]]) -> dict[str, Any] | None:
    """Pick a kernel's facts from the rows of `trace.kernels`."""
    for row in rows:
        if row["name"] == name:
            return {fact: (row | {"threads": math.prod(row["block"])})[fact] for fact in FACTS}
    return None


def differences(expected: dict[str, Any], seen: dict[str, Any]) -> list[str]:
    """Name the facts in `expected` that a trace contradicts."""
    floor = max(expected["registers"], _FEWEST_TRACED_REGISTERS)
    return [
        f"{fact}: {value} built, {seen[fact]} traced"
        for fact, value in expected.items()
        if value != seen[fact] and (fact, seen[fact]) != ("registers", floor)
    ]


def objections(kernel: Kernel) -> list[str]:
    """Say why the PTX may not be that of the kernel that ran. No objection is the proof."""
    found = ["the PTX assembles to other machine code"] * (kernel.ptx_code != kernel.loaded_code)
    if kernel.traced is None:
        return [*found, "the trace has no kernel of that name"]
    return found + differences(kernel.built, kernel.traced)
