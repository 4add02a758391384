"""Every other language: TileLang, cuTile, CuTe DSL, and whatever else can launch a kernel.

On a GPU they need nothing from us, since a kernel is known by the memory that it writes. Without
one they cannot run, and that must not be held against the candidate.
"""

import dis
import re
import sys
import traceback

import torch

from harness_min.backends import stand_in
from harness_min.backends.errors import causes
from harness_min.languages.base import Fault, Language

# Packages whose kernels run only on a GPU -> their names.
_NEED_A_GPU = {
    "tilelang": "TileLang",
    "cuda.tile": "cuTile",
    "cutlass": "CuTe DSL",
    "cupy": "CuPy",
    "numba.cuda": "Numba",
    "pycuda": "PyCUDA",
    "warp": "Warp",
    "flash_attn": "FlashAttention",
    "flashinfer": "FlashInfer",
}
# These generate or hold Triton, which runs anywhere. They matter here only when they are missing.
_ON_TRITON = {"helion": "Helion", "flag_gems": "FlagGems", "liger_kernel": "Liger Kernel"}

# How torch, Triton, NVIDIA's libraries and the system say that there is no GPU or no toolkit.
_NO_GPU = re.compile(
    r"not compiled with CUDA|No CUDA GPUs|no NVIDIA driver|CUDA driver|0 active drivers|CUDA_HOME"
    r"|no CUDA-capable device|CUDA_ERROR_NO_DEVICE|cudaError(NoDevice|InsufficientDriver)"
    r"|NVIDIA (display )?driver|lib(cuda|nvidia-ml)\.so|nvcuda\.dll|NVML"
    r"|No such file or directory: '(\S*/)?(nvidia-smi|nvcc)'"
    r"|with arguments from the 'CPU' backend"  # an operator that only the GPU has
    r"|\bStandIn\b"  # compiled code was handed our stand-in for a stream, and names its type
)
# How code turns down a CPU tensor.
_WANTS_A_GPU_TENSOR = re.compile(
    r"(?i)(must|should) be (an? |on (an? |the )?)(cuda|gpu)"
    r"|expected (an? )?(cuda|gpu) (tensor|device)"
    r"|only (supports?|works (on|with)|runs on) (cuda|gpu)|requires (an? )?(cuda|gpu)"
)
# Python's own complaints about the candidate's lines, which a GPU would not have prevented.
_MISTAKES = (SyntaxError, NameError, AttributeError, LookupError, ArithmeticError, AssertionError)


class Other(Language):
    def classify(self, error: BaseException, device: torch.device, text: str) -> Fault | None:
        if language := _missing_language(error):
            message = f"The candidate uses {language}, which is not installed here."
            return Fault("unsupported", message)
        if device.type != "cpu":
            return None
        if any(_NO_GPU.search(str(cause)) for cause in causes(error)):
            return Fault("needs_gpu", f"The candidate asks for a GPU, and none is in use.\n{text}")
        modules = _modules_passed(error)
        if _WANTS_A_GPU_TENSOR.search(str(error)) and _saw_the_cpu(error):
            return Fault("needs_gpu", f"Something that it calls needs a GPU's tensors.\n{text}")
        for package, language in _NEED_A_GPU.items():
            inside = any(f"{module}.".startswith(f"{package}.") for module in modules)
            # A compiled function leaves no frame, so an error at its call looks like the caller's.
            if inside or (package in sys.modules and not isinstance(error, _MISTAKES)):
                message = f"{language} runs only on a GPU, and none is in use. It stopped with:"
                return Fault("needs_gpu", f"{message}\n{text}")
        return None


def _missing_language(error: BaseException) -> str | None:
    """Name the language that an import wanted. A made-up module is still the candidate's fault."""
    if not isinstance(error, ImportError) or not error.name:
        return None
    wanted = error.name
    if not isinstance(error, ModuleNotFoundError):  # as from `from cuda import tile`
        asked = re.match(r"cannot import name '(\w+)'", str(error))
        wanted += f".{asked[1]}" if asked else ".?"
    for module, name in (_NEED_A_GPU | _ON_TRITON).items():
        if wanted in (module, module.partition(".")[0]):
            return name
    return None


def _saw_the_cpu(error: BaseException) -> bool:
    """Whether it comes from code that the stand-in for a GPU does not fool: compiled code, or
    torch's. Other code was told that it had a GPU, so something else about the tensor is wrong."""
    last = error.__traceback__
    if not (last and stand_in.installed()):
        return True
    while last.tb_next:
        last = last.tb_next
    instruction = dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]]
    module = str(last.tb_frame.f_globals.get("__name__"))
    return not instruction.startswith("RAISE") or module.partition(".")[0] == "torch"


def _modules_passed(error: BaseException) -> set[str]:
    frames = traceback.walk_tb(error.__traceback__)
    return {str(frame.f_globals.get("__name__")) for frame, _ in frames}
