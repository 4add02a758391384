"""Decide whether an error of the host's compiler is the source's fault, or the runner's lack.

The runner has only a part of torch's and CUDA's headers. So an error fails a candidate only where
the real ones could not have prevented it. Otherwise it is `unknown`.
"""

import functools
import re
from dataclasses import replace

from harness_min.backends import diagnostics, nvrtc
from harness_min.backends.cpu import rejections, toolchain
from harness_min.backends.device_code import device_code
from harness_min.backends.diagnostics import Diagnostic
from harness_min.backends.errors import SetupError, Unsupported
from harness_min.backends.outline import outline, tokenize
from harness_min.backends.source import Source
from harness_min.languages.extension import torch_headers
from harness_min.languages.extension.project import Project, Unit

# torch builds with these, so `half` has neither arithmetic nor casts there.
_TORCH_MACROS = [f"__CUDA_NO_{n}__" for n in ("HALF_OPERATORS", "HALF2_OPERATORS")]
_TORCH_MACROS += [f"__CUDA_NO_{n}_CONVERSIONS__" for n in ("HALF", "BFLOAT16")]
# What g++ lets pass, and nvcc refuses just as NVRTC does.
_REFUSED_BY_NVCC = re.compile(
    r"must have a constant value|initializer not allowed for|dynamic initialization is not supp|"
    r"must have a void return type|"
    r"(no suitable con|no operator|no instance of constr).*(half|bfloat16)"
)
_TOO_MUCH = re.compile(r"uses too much (shared|global constant) data.*")
_TORCH_NAME = re.compile(
    r"(TORCH|AT|C10|CAFFE2?|PYBIND11|THC|D?CHECK|LOG)(_\w+)?|_?Py\w+|fmt|caffe2"
)
_MEMBER = re.compile(
    r"'(?P<name>\w+)' (?:is not a member of|in namespace) '(?P<scope>[\w:]+)'|"
    r"'(?:\w+ )*(?P<scope2>[\w:]+)[^']*'(?: {aka '[^']*'})? has no member named '(?P<name2>\w+)'|"
    r"no (?:member|type|template) named '(?P<name3>\w+)' in (?:namespace )?'(?P<scope3>[\w:]+)|"
    r"'(?P<scope4>[\w:]+)::(?P<name4>\w+)' has not been declared"
)
_OUR_TYPES = re.compile(
    r"\b(at|c10|torch|hm|caffe2|pybind11|py|cooperative_groups)::|__half|__nv_|cuda[A-Z]"
)
_TYPO = re.compile(r"expected|too (few|many) arguments|redeclaration|redefinition")
_PLAIN_MISTAKE = re.compile(
    r"too (few|many) arguments|redefinition|redeclaration|conflicting|ambiguating|"
    r"cannot convert '(const )?(at|torch)::Tensor' to '[\w ]+\**'"
)


class Errors:
    """The errors of one unit."""

    def __init__(self, project: Project, unit: Unit) -> None:
        self._project, self._unit = project, unit
        self.absent_headers: list[str] = []

    def fail(self, error: Diagnostic, advice: str = "") -> Exception:
        return self._project.failure(
            f"{diagnostics.describe(error, self._project)}\n{advice}".strip()
        )

    def refusal(self, construct: str, error: Diagnostic) -> Unsupported:
        return rejections.refusal_at(self._project, construct, error)

    def require_what_nvcc_would(self) -> None:
        """Fail for the mistakes in device code that only CUDA's own compiler sees."""
        erased = device_code(self._device_source).host_names
        for error in self._of_nvrtc[:1]:
            undefined = re.fullmatch(r'identifier "(\w+)" is undefined', error.message)
            if undefined and undefined[1] in erased and not self._is_const(undefined[1]):
                raise self.fail(error, f"{undefined[1]} belongs to the host. Make it __device__.")
            if _REFUSED_BY_NVCC.search(error.message) or _TOO_MUCH.search(error.message):
                is_about_halves = "half" in error.message or "bfloat16" in error.message
                advice = (
                    "torch builds without half's operators and casts: use __half2float and so on."
                )
                raise self.fail(error, advice * is_about_halves)

    def construct(self, error: Diagnostic) -> str:
        """Name what the runner lacks, so that its function can be left out. Raise if the source is
        at fault, or if that cannot be told: leaving it out might then pass a broken file."""
        message, name = error.message, rejections.unknown_name(error)
        if assertion := re.search(r"torch: .*?(?=\"?$)", message):
            raise self.fail(replace(error, message=assertion[0].removeprefix("torch: ")))
        if name and rejections.LIBRARY_NAME.fullmatch(name):
            return rejections.in_words(name)
        if member := _MEMBER.search(message):
            scope, name = (
                next(filter(None, (member[f"{g}{n}"] for n in ("", 2, 3, 4))))
                for g in ("scope", "name")
            )
            if re.match(r"(at|c10|torch|py|pybind11|caffe2)\b", scope):
                return self._of_torch(error, scope, name)
            if re.match(r"cuda|cg|cooperative_groups|__half|__nv", scope):
                return rejections.in_words(f"{scope}::{name}")
            if scope == "std":  # torch's headers may bring more of it than wide.h does
                raise self.refusal(f"std::{name} without its header", error)
        elif name and (_TORCH_NAME.fullmatch(name) or self._uses_namespace("at|c10|torch|py")):
            if torch_headers.mentions(name):
                return name
        if confirmed := next((e for e in self._of_nvrtc if e.trail[0] == error.trail[0]), None):
            if not self.absent_headers and (not name or name in confirmed.message):
                raise self.fail(error)
        if construct := rejections.cuda_construct(error):
            return construct
        if (
            self.absent_headers
            and name
            and (name[0].isupper() or self._uses_namespace(r"(?!std)\w+"))
        ):
            return rejections.in_words(f"<{self.absent_headers[0]}>")
        if not self._is_plain(error) or self._may_be_for_nvcc_alone(error):
            raise self.refusal("a use of torch or CUDA that it does not have", error)
        raise self.fail(error)

    def _of_torch(self, error: Diagnostic, scope: str, name: str) -> str:
        has_cuda_header = any(
            re.search(r"(ATen|c10)/\S*cuda|THC", text) for text in self._unit.texts
        )
        if (name == "cuda" or scope.endswith("::cuda")) and not has_cuda_header:
            if scope.startswith(("at", "c10")):
                raise self.fail(
                    error, "Include <ATen/cuda/CUDAContext.h> or <c10/cuda/CUDAGuard.h>."
                )
        if scope.endswith("::Tensor"):
            headers = (torch_headers.read(f"ATen/core/Tensor{n}.h") for n in ("Body", "Base"))
            exists = any(re.search(rf"\b{name}\(", text) for text in headers)
        else:
            exists = torch_headers.mentions(name)
        if not exists:
            raise self.fail(error)
        return rejections.in_words(f"{scope}::{name}")

    def _is_plain(self, error: Diagnostic) -> bool:
        """Is the error about nothing but the user's own code and the C++ language?"""
        if rejections.unknown_name(error):
            return self._project.owns(error.file)
        if re.search(r"passing 'const (at|torch)::Tensor' as 'this'", error.message):
            return True
        if not all(self._project.owns(file) for file, _ in [error.trail[0], *error.notes]):
            return False
        return bool(_PLAIN_MISTAKE.search(error.message)) or not _OUR_TYPES.search(error.message)

    def _uses_namespace(self, pattern: str) -> bool:
        return any(re.search(rf"using\s+namespace\s+(?:{pattern})\b", t) for t in self._unit.texts)

    def _is_const(self, name: str) -> bool:
        """Does something else go by this name, such as a constant or one of CUDA's functions?"""
        declared = [d for d in outline(tokenize(self._unit.source.text)) if name in d.names]
        return any(d.kind != "function" and "const" in d.head for d in declared)

    def _may_be_for_nvcc_alone(self, error: Diagnostic) -> bool:
        """Is this an error in device code that nvcc, with its own dialect, might not give?"""
        if error.file != self._unit.name:
            return False
        text = self._unit.source.text
        for found in (part for whole in outline(tokenize(text)) for part in whole.walk()):
            first, last = (text.count("\n", 0, at) + 1 for at in (found.start, found.end))
            if first <= error.line <= last and {"__global__", "__device__"} & set(found.head):
                was_cut = found.names & device_code(self._device_source).torch_kernels
                is_accepted = nvrtc.version() and not self._of_nvrtc and not was_cut
                is_typo = rejections.unknown_name(error) or _TYPO.match(error.message)
                return bool(is_accepted or not is_typo)
        return False

    @functools.cached_property
    def _device_source(self) -> Source:
        given = toolchain.macros(self._unit.options)
        defined = [f"-D{name}" for name in _TORCH_MACROS if f"-U{name}" not in given]
        defined += [option for option in given if option.startswith("-D")]
        folders = [f"-I{folder}" for folder in self._unit.source.include_folders()]
        return replace(self._unit.source, options=(*defined, *folders, "--std=c++20"))

    @functools.cached_property
    def _of_nvrtc(self) -> list[Diagnostic]:
        """NVRTC's errors in the kernels, where it is installed, by the unit's own name."""
        if not self._unit.is_cuda or not nvrtc.version():
            return []
        try:
            nvrtc.build(self._device_source, nvrtc.DEFAULT_ARCH)
        except nvrtc.Rejection as rejection:
            return diagnostics.errors_of_failure(
                rejection.log.replace(Source.NAME, self._unit.name)
            )
        except SetupError:
            pass  # it lacks a header, and so has no opinion
        return []
