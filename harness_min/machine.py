"""What works on this machine, found by trying it, and what to do about the rest."""

import shutil
import subprocess
import sys
import tempfile
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch

from harness_min import cuda
from harness_min.backends import devices, interpreter, nvrtc
from harness_min.backends.errors import KernelError
from harness_min.backends.roofs import Roofs, roofs
from harness_min.isolation import children

_CUDA_PROBE = "__global__ void probe(float* x) { x[threadIdx.x] = threadIdx.x; }"
_TRITON_PROBE = """
import sys, torch
from harness_min.backends import interpreter
if sys.argv[1] == "cpu":
    interpreter.enable()
    interpreter.self_test()
import triton, triton.language as tl

@triton.jit
def probe(x):
    tl.store(x + tl.arange(0, 4), tl.arange(0, 4))

x = torch.zeros(4, device=sys.argv[1])
with torch.cuda.device(x.device.index if x.is_cuda else -1):
    probe[(1,)](x)
assert x.tolist() == [0, 1, 2, 3], f"a test kernel gave {x.tolist()}"
"""


@dataclass
class Finding:
    name: str
    works: bool
    detail: str


@dataclass(repr=False)
class Report:
    device: str
    versions: dict[str, str | None]
    findings: list[Finding] = field(default_factory=list)
    roofs: Roofs | None = None

    def works(self, name: str) -> bool:
        return any(finding.works for finding in self.findings if finding.name == name)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __repr__(self) -> str:
        known = ", ".join(f"{name} {version}" for name, version in self.versions.items() if version)
        lines = [f"Device: {self.device}", known]
        lines += [f"{'yes' if f.works else 'no':>4}  {f.name}: {f.detail}" for f in self.findings]
        if self.roofs:
            rates = ", ".join(f"{kind} {rate:,.0f}" for kind, rate in self.roofs.tflops.items())
            lines.append(f"Copy bandwidth: {self.roofs.bandwidth_gbs:,.0f} GB/s (read + written)")
            lines.append(f"Matrix product, TFLOP/s: {rates}")
        return "\n".join(lines)


def doctor(device: str = "auto") -> Report:
    """Run a CUDA and a Triton kernel, and on a GPU measure its bandwidth and compute roofs."""
    chosen = devices.choose(device)
    gpu = chosen.type == "cuda"
    report = Report(devices.name(chosen), devices.versions())
    report.findings = [
        runs_cuda := _cuda(chosen),
        _triton(chosen),
        Finding("Timing", gpu, "CUDA events, cold L2" if gpu else _why_no_gpu()),
        Finding("NVRTC", True, "{}.{}".format(*version))
        if (version := nvrtc.version())
        else Finding("NVRTC", False, f"builds CUDA for a GPU. {nvrtc.install_advice()}"),
        _load_inline(gpu, runs_cuda),
    ]
    report.roofs = roofs(str(chosen)) if gpu else None
    return report


def _cuda(device: torch.device) -> Finding:
    try:
        x = torch.zeros(4, device=device)
        cuda.compile(_CUDA_PROBE).probe[1, 4](x)
    except KernelError as error:
        return Finding("CUDA C++", False, str(error))
    if x.tolist() != [0, 1, 2, 3]:
        return Finding("CUDA C++", False, f"a test kernel gave {x.tolist()}, not [0, 1, 2, 3].")
    return Finding("CUDA C++", True, "on the GPU" if x.is_cuda else "on the CPU runner")


def _load_inline(gpu: bool, runs_cuda: Finding) -> Finding:
    """Not tried, since a first build takes far longer than all the rest."""
    if not gpu:
        detail = "on the CPU runner" if runs_cuda.works else "needs what CUDA C++ needs."
        return Finding("load_inline", runs_cuda.works, detail)
    if shutil.which("nvcc"):
        return Finding("load_inline", True, "nvcc is installed")
    return Finding("load_inline", False, "needs nvcc on a GPU. The course does without it.")


def _triton(device: torch.device) -> Finding:
    if not interpreter.installed():
        advice = "pip install triton" if sys.platform == "linux" else "use the dev container"
        return Finding(
            "Triton", False, f"not installed; it exists for Linux only. To get it, {advice}."
        )
    environment = children.environment(TRITON_INTERPRET="0")
    with tempfile.TemporaryDirectory() as folder:
        (script := Path(folder, "probe.py")).write_text(_TRITON_PROBE)
        command = [sys.executable, str(script), str(device)]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if done.returncode:
        return Finding("Triton", False, (done.stderr.strip() or "it crashed").splitlines()[-1])
    return Finding("Triton", True, "on the GPU" if device.type == "cuda" else "in its interpreter")


def _why_no_gpu() -> str:
    if shutil.which("nvidia-smi") and not torch.cuda.is_available():
        return "an NVIDIA driver is installed, but this torch cannot use it. Install a CUDA build."
    return "needs a GPU. Correctness is judged without one."
