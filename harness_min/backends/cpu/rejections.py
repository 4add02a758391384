"""Decide what it means that the host's compiler rejects a source."""

import re
from collections.abc import Sequence

from harness_min.backends import diagnostics, nvrtc
from harness_min.backends.diagnostics import Diagnostic
from harness_min.backends.errors import BuildError, Unsupported
from harness_min.backends.source import Origin, Source

_MISSING_HEADER = re.compile(r"error: '?([^\s':]+)'?(?:: No such file| file not found)")
_CUDA_HEADER = re.compile(
    r"mma\.h|(cuda|cub|cute|cutlass|thrust|nv|cooperative_groups|nvtx3|sm)[_/].*|(cu|nv)\w+\.h"
)
_CONSTRUCTS = {
    r"mma\.h|wmma|nvcuda": "tensor cores",
    r"pipeline|memcpy_async|cuda/barrier": "asynchronous copies",
    r"cluster": "thread block clusters",
    r"fp[468]": "floats narrower than 16 bits",
    r"(?i)cublas|CUDABlas": "cuBLAS",
    r"(?i)cudnn": "cuDNN",
    r"(?i)curand": "cuRAND",
    r"thrust": "Thrust",
    r"\bcub\b": "CUB",
    r"\bcute\b|cutlass": "CUTLASS",
    r"cudaStream|cudaEvent|cudaGraph|Stream": "side streams, events or graphs",
}
# Names that belong to NVIDIA's libraries.
LIBRARY_NAME = re.compile(
    r"(?i:cu(blas|dnn|rand|fft|sparse|solver))\w*|thrust|cub|cute|cutlass|nvcuda|wmma|cuda|"
    r"cuda[A-Z]\w+|CUDA_[RC]_\w+|CUDART_\w+|CU[a-z_]\w+|cu[A-Z]\w+|nvtx\w+|__nv_fp\w+|__pipeline\w+"
)
# Names that CUDA has, or may have, and the runner lacks.
_CUDA_NAME = re.compile(
    r"(__|atomic|tex[123]|surf[123]|make_|h2|u?ll|um[ia])\w+|malloc|free|"
    r"(erfc?inv|erfcx|normcdfinv|r?norm\dd|rhypot|[jy][01n]|remquo|frexp|modf|sincospi)f?"
)
_UNKNOWN_NAME = re.compile(
    r"'(\w+)' (?:was not declared|does not name|has not been declared|is not a namespace-name)|"
    r"(?:undeclared identifier|unknown type name|no template named) '(\w+)'"
)
_UNKNOWN_GROUP = re.compile(r"'(\w+)' (?:is not a member of|in namespace) '(?:cg|cooperative_gr)")


def missing_header(log: str) -> str | None:
    found = _MISSING_HEADER.search(log)
    return found[1] if found else None


def is_cuda_header(name: str) -> bool:
    return bool(_CUDA_HEADER.fullmatch(name))


def unknown_name(error: Diagnostic) -> str | None:
    found = _UNKNOWN_NAME.search(error.message)
    return (found[1] or found[2]) if found else None


def cuda_construct(error: Diagnostic) -> str | None:
    """Name what an error is about, if that is a part of CUDA which the runner lacks."""
    name = unknown_name(error)
    if name and (LIBRARY_NAME.fullmatch(name) or _CUDA_NAME.fullmatch(name)):
        return in_words(name)
    group = _UNKNOWN_GROUP.search(error.message)
    return in_words(f"cooperative_groups::{group[1]}") if group else None


def in_words(construct: str) -> str:
    kinds = (words for pattern, words in _CONSTRUCTS.items() if re.search(pattern, construct))
    return f"{kind} ({construct})" if (kind := next(kinds, None)) else construct


def refusal(construct: str, shown: str) -> Unsupported:
    return Unsupported(f"The CPU runner cannot run {construct}. Use a GPU.\n{shown}".rstrip())


def refusal_at(origin: Origin, construct: str, error: Diagnostic) -> Unsupported:
    return refusal(construct, diagnostics.describe(error, origin))


def construct_in(
    source: Source, instance: str | None, absent_headers: Sequence[str], error: Diagnostic
) -> str:
    """Name what the runner lacks, or raise BuildError. NVRTC has the last word on whether a
    source is right. Without it, judge from the error."""
    if nvrtc.version():
        nvrtc.build(source, nvrtc.DEFAULT_ARCH, [instance] if instance else [])
    if construct := cuda_construct(error):
        return construct
    if absent_headers:
        return in_words(f"<{absent_headers[0]}>")
    if nvrtc.version():
        return f"something that NVRTC accepts ({error.message})"
    shown = diagnostics.describe(error, source)
    raise BuildError(f"The CUDA source does not compile for the CPU:\n{shown}")
