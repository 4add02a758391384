"""Cut a whole `.cu` file down to its kernels and what they use.

NVRTC compiles no host code and has no standard library, and the CPU runner follows it. So host
functions, `main`, bindings and their headers are erased. Every line stays where it was.
"""

import functools
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from harness_min.backends.errors import LaunchError
from harness_min.backends.outline import Declaration, blank, directive, edited, outline, tokenize
from harness_min.backends.source import Source, read_text

# The C headers whose few names prelude.h gives. They may be included, and add nothing.
EMPTY_HEADERS = [
    *(f"{name}.h" for name in ("assert", "float", "limits", "math", "stddef", "stdint", "stdio")),
    *(f"c{name}" for name in ("assert", "float", "limits", "math", "stddef", "stdint", "stdio")),
    *("stdlib.h", "cstdlib", "cuda.h", "cuda_runtime.h", "device_launch_parameters.h"),
]
_STANDARD_SUBSET = Path(__file__).parent / "include" / "standard_subset.h"

_INCLUDE = re.compile(r'\s*#\s*include\s*([<"])([^>"]+)[>"]')
_DEFINE = re.compile(r"\s*#\s*define\s+(\w+)(.*)", re.DOTALL)
# CUDA's headers for device code -> a word without which the kernels do not need them.
_DEVICE_HEADERS = {
    r"cuda_(fp\d+|bf16|pipeline\w*|awbarrier\w*)\.h|(mma|math_constants|cuComplex)\.h": "",
    r"cooperative_groups(\.h|/.*)": "",
    r"cuda/.*": "cuda",
    r"nv/.*": r"NV_\w+|nv",
    r"cub/.*": "cub",
    r"cute/.*|cutlass/.*": "cute|cutlass",
    r"curand_kernel\.h": r"curand\w*",
}
# Headers that people also write in quotes, though they are not beside the file.
_KNOWN_HEADER = re.compile(
    r"(cu|nv|device_|driver_|sm_|vector_|helper_|std)[\w./]*|(torch|ATen|c10|thrust|sys)/.*|"
    r"(assert|float|limits|math|string|time|omp|unistd|mma|cooperative_groups)\.h|\w+"
)
# Including all of CUB brings its host code along.
_CUB_PARTS = [f"block/block_{name}" for name in ("load", "store", "reduce", "scan", "radix_sort")]
_CUB_PARTS += ["warp/warp_reduce", "warp/warp_scan"]
_PLATFORM = re.compile(r"WIN(32|64)|__(linux|unix|APPLE|x86_64|aarch64)|_MSC_VER")
# What kernels get by way of torch's, cuBLAS's or cuFFT's headers -> the names that call for it.
_IMPLIED = {
    "#include <cuda_fp16.h>": r"(__)?half2?|__\w+half\w*",
    "#include <cuda_bf16.h>": r"\w*bfloat16\w*",
    "#include <cuComplex.h>": r"(make_)?cu(Float|Double)?Complex",
    "using cufftReal = float; using cufftComplex = float2;": r"cufft(Real|Complex)",
    "using cufftDoubleReal = double; using cufftDoubleComplex = double2;": r"cufftDouble\w+",
}
_DEVICE_SPACES = {"__global__", "__device__", "__constant__", "__shared__", "__managed__"}
_HOST_NAMESPACES = {"torch", "at", "c10", "py", "pybind11", "thrust"}
_DEVICE_NAMESPACES = {"nvcuda", "wmma", "cooperative_groups", "cuda", "cub", "cute", "cutlass"}


@dataclass(frozen=True)
class DeviceCode:
    text: str
    host_names: frozenset[str] = frozenset()  # of the functions and variables that were erased
    absent_headers: tuple[str, ...] = ()  # not found, and not a library's that is known
    torch_kernels: frozenset[str] = frozenset()  # erased too, since they use torch's C++ types


def device_code(source: Source, instances: Iterable[str] = ()) -> DeviceCode:
    """Keep what the kernels need, and what the template `instances` name."""
    if any("default-device" in option for option in source.options):
        return DeviceCode(source.text)  # NVRTC then takes all of it for device code
    return _cut(source, source.identity(), " ".join(instances))


def require_standalone(source: Source, kernel: str) -> None:
    """Say why a kernel is missing from a build, if it was cut for using torch's types."""
    if kernel.partition("<")[0].rpartition("::")[2] in device_code(source).torch_kernels:
        raise LaunchError(
            f"{kernel} uses torch's C++ types, which cuda.compile does not have. Give it plain "
            "pointers, or build the file with torch.utils.cpp_extension.load."
        )


@functools.lru_cache(maxsize=32)
def _cut(source: Source, identity: object, instances: str) -> DeviceCode:
    text = _with_own_headers(source.text, Source.NAME, source.folder, source, ())
    return _Cutter(text, source).cut(set(re.findall(r"\w+", instances)))


def _standard_subset() -> str:
    name = json.dumps(str(_STANDARD_SUBSET), ensure_ascii=False)
    return f"#line 1 {name}\n{_STANDARD_SUBSET.read_text()}"


def _with_own_headers(
    text: str, name: str, folder: Path | None, source: Source, parents: tuple[Path, ...]
) -> str:
    """Paste in the user's own headers, since they hold host code too."""
    edits, pasted = [], False
    for token in tokenize(text):
        if (kind := directive(token)) is None:
            continue
        following = text.count("\n", 0, token.end()) + 2
        resume = f"\n#line {following} {json.dumps(name, ensure_ascii=False)}"
        include = _INCLUDE.match(token[0])
        if include and (path := _own_header(include, folder, source)):
            header = "" if path in parents else read_text(path)
            header = _with_own_headers(header, str(path), path.parent, source, (*parents, path))
            header = f"#line 1 {json.dumps(str(path), ensure_ascii=False)}\n{header}"
            header, once = re.subn(r"(?m)^[ \t]*#[ \t]*pragma[ \t]+once\b", "", header)
            if once:
                guard = f"HM_ONCE_{str(path).encode().hex()}"
                header = f"#ifndef {guard}\n#define {guard}\n{header}\n#endif"
            edits.append((token.start(), token.end(), header + resume))
            pasted = True
        elif pasted and kind in ("else", "elif", "endif"):  # a skipped #line does not count
            edits.append((token.start(), token.end(), token[0] + resume))
    return edited(text, edits)


def _own_header(include: re.Match[str], folder: Path | None, source: Source) -> Path | None:
    """Find a header beside the file, or directly in a -I folder. Those further down in one belong
    to a library, such as CUTLASS, which is left to the compiler."""
    folders = [folder] if folder and include[1] == '"' else []
    folders += source.include_folders() if "/" not in include[2] else []
    return next(((f / include[2]).resolve() for f in folders if (f / include[2]).is_file()), None)


class _Cutter:
    def __init__(self, text: str, source: Source) -> None:
        self._text, self._source = text, source
        self._tokens = tokenize(text)
        self._declarations = outline(self._tokens)
        self._absent: list[str] = []
        self._macros: dict[str, set[str]] = {}
        definitions = [token[0] for token in self._tokens if directive(token) == "define"]
        definitions += [
            f"#define {o[2:].replace('=', ' ')}" for o in source.options if o[:2] == "-D"
        ]
        for found in filter(None, map(_DEFINE.match, definitions)):
            words = [token[0] for token in tokenize(found[2].replace("#", " "))]
            self._macros.setdefault(found[1], set()).update(_mentions(words))
        code = " ".join(token[0] for token in self._tokens)
        self._namespaces = set(re.findall(r"(?<!using )\bnamespace (\w+) (?:{|::)", code))
        self._namespaces |= set(re.findall(r"\bnamespace (\w+) = (?:coop|nvcuda|cuda)", code))

    def cut(self, wanted: set[str]) -> DeviceCode:
        host = [m for d in self._declarations for m in d.walk() if self._is_host(m, m is not d)]
        rest = [d for d in self._declarations if d not in host]
        uses = {d: self._expanded(_mentions(self._device_words(d, host))) for d in rest}
        with_torch = self._needing_torch(uses)
        rest = [d for d in rest if d not in with_torch]
        kept, words = self._reachable(rest, uses, wanted)
        includes = list(self._include_edits(words, max((d.end for d in kept), default=0)))
        needs_std = "std::" in words or any(d.words[2:] == ["std", ";"] for d in kept)
        if not (host or with_torch or includes or needs_std):
            return DeviceCode(self._source.text)
        erased = [*host, *(d for d in self._declarations if d not in kept)]
        edits = [(d.start, d.end, blank(self._text[d.start : d.end])) for d in erased]
        edits += [
            (member.start, member.end, self._on_device(member))
            for d in kept
            for member in d.walk()
            if member.kind == "function" and "constexpr" in member.head
            if not self._spaces(member) and member not in host
        ]
        declared = {name for d in kept for name in d.names}
        opening = [_standard_subset()] * needs_std + [
            text
            for text, pattern in _IMPLIED.items()
            if includes and any(re.fullmatch(pattern, word) for word in words - declared)
        ]
        body = edited(self._text, [*edits, *includes, *self._platform_checks()])
        return DeviceCode(
            "\n".join([*opening, f'#line 1 "{Source.NAME}"', body]),
            frozenset(n for d in self._declarations if d in host for n in d.names) - declared,
            tuple(self._absent),
            frozenset(n for d in with_torch if "__global__" in self._spaces(d) for n in d.names),
        )

    def _expanded(self, words: set[str]) -> set[str]:
        """Add the words that macros among them stand for."""
        found, pending = set(words), list(words)
        while pending:
            new = self._macros.get(pending.pop(), set()) - found
            found |= new
            pending += new
        return found

    def _spaces(self, declaration: Declaration) -> set[str]:
        words = declaration.words if declaration.kind == "macro" else declaration.head
        return self._expanded(set(words)) & _DEVICE_SPACES

    def _is_host(self, declaration: Declaration, is_member: bool) -> bool:
        words, head = declaration.words, declaration.head
        if self._spaces(declaration) or declaration.kind == "type":
            return False
        if {"constexpr", "consteval", "typedef", "static_assert", "concept"} & set(head):
            return False
        if declaration.kind == "macro":
            inside = self._expanded(_mentions(words))
            declares_types = bool(inside & {"struct", "typedef", "using", "constexpr"})
            return "<<<" in inside or not (is_member or declares_types)
        if declaration.kind == "function":
            # A library's macro may hold the __device__, as CUTLASS_DEVICE does.
            unknown = (word for word in head if word not in self._macros)
            marked = any(re.fullmatch(r"[A-Z_]*(DEVICE|GLOBAL)[A-Z_]*", word) for word in unknown)
            marked |= any(self._spaces(d) for d in self._declared_again(declaration))
            return not marked and words[-2:] not in (["default", ";"], ["delete", ";"])
        is_forward = len(words) == 3 and words[0] in ("struct", "class")
        if is_member or is_forward or {"using", "namespace", "template"} & set(head):
            return False
        qualifiers = [word for word in head if word in ("const", "*")]
        return qualifiers[-1:] != ["const"]  # a variable, which a kernel sees only if constant

    def _declared_again(self, function: Declaration) -> Iterator[Declaration]:
        """Find the prototypes that a definition repeats without their `__device__`."""
        if function.body and function in self._declarations:
            for other in self._declarations:
                if other.kind == "function" and not other.body and other.names == function.names:
                    if [w for w in other.head[:-1] if w not in _DEVICE_SPACES] == function.head:
                        yield other

    def _device_words(self, declaration: Declaration, host: list[Declaration]) -> list[str]:
        erased = [m for m in declaration.walk() if m in host]
        if not erased:
            return declaration.words
        text = self._text[declaration.start : declaration.end]
        spans = [(m.start - declaration.start, m.end - declaration.start, "") for m in erased]
        return [token[0] for token in tokenize(edited(text, spans))]

    def _needing_torch(self, uses: dict[Declaration, set[str]]) -> list[Declaration]:
        """Find what mentions torch's types, or needs something that does."""
        found: list[Declaration] = []
        lost = {f"{name}::" for name in _HOST_NAMESPACES - self._namespaces}
        while new := [d for d in uses if d not in found and uses[d] & lost]:
            found += new
            left = {name for d in uses if d not in found for name in d.names}
            lost |= {name for d in new for name in d.names} - left
        return found

    def _reachable(
        self, declarations: list[Declaration], uses: dict[Declaration, set[str]], wanted: set[str]
    ) -> tuple[list[Declaration], set[str]]:
        kept: list[Declaration] = []
        words = self._expanded(wanted)
        while new := [d for d in declarations if d not in kept and self._is_needed(d, words)]:
            kept += new
            words = words.union(*(uses[d] for d in new))
        known = {name for d in kept for name in d.names}
        lost = {name for d in self._declarations for name in d.names} - known - {"static_assert"}
        checks = (d for d in declarations if d.words[0] == "static_assert")
        return kept + [d for d in checks if not uses[d] & {*lost, "std::"}], words

    def _is_needed(self, declaration: Declaration, words: set[str]) -> bool:
        if declaration.words[:2] == ["using", "namespace"]:
            name = "".join(declaration.words[2:-1]).removeprefix("::")
            return name == "std" or name.split("::")[0] in _DEVICE_NAMESPACES | self._namespaces
        spaces = self._spaces(declaration)
        if declaration.kind == "macro" or "__global__" in spaces:
            return True
        if spaces and (declaration.kind != "function" or "operator" in declaration.names):
            return True
        return bool(declaration.names & words - {"static_assert"})

    def _on_device(self, function: Declaration) -> str:
        """nvcc lets device code use a constexpr function; NVRTC wants it marked."""
        text = self._text[function.start : function.end]
        return re.sub(r"\bconstexpr\b", "__host__ __device__ constexpr", text, count=1)

    def _include_edits(self, words: set[str], last_needed: int) -> Iterator[tuple[int, int, str]]:
        for token in self._tokens:
            if not (include := _INCLUDE.match(token[0])) or include[2] in EMPTY_HEADERS:
                continue
            name = include[2]
            needs = [word for form, word in _DEVICE_HEADERS.items() if re.fullmatch(form, name)]
            if needs:
                keep = not needs[0] or any(re.fullmatch(needs[0], word) for word in words)
            else:
                keep = any((folder / name).is_file() for folder in self._source.include_folders())
                if include[1] == '"' and not _KNOWN_HEADER.fullmatch(name):
                    keep |= (
                        token.start() < last_needed
                    )  # it is missing, and the kernels may need it
            if not keep:
                self._absent += [name] * bool(re.match(r"helper_math|.*\.cuh$", name) and not needs)
                yield token.start(), token.end(), "\n" * token[0].count("\n")
            elif name == "cub/cub.cuh":
                yield token.start(), token.end(), self._cub_parts(token.end())

    def _platform_checks(self) -> Iterator[tuple[int, int, str]]:
        """Erase each `#error` about the host's system, of which NVRTC defines none."""
        conditions: list[str] = []
        for token in self._tokens:
            if (kind := directive(token)) in ("if", "ifdef", "ifndef"):
                conditions.append(token[0])
            elif kind == "endif":
                del conditions[-1:]
            elif kind == "error" and _PLATFORM.search(" ".join(conditions[-1:])):
                yield token.start(), token.end(), "\n" * token[0].count("\n")

    def _cub_parts(self, position: int) -> str:
        marks = list(re.finditer(r"(?m)^#line (\d+) .*\n", self._text[:position]))
        line, start = (int(marks[-1][1]), marks[-1].end()) if marks else (1, 0)
        following = line + self._text.count("\n", start, position) + 1
        return "".join(f"#include <cub/{part}.cuh>\n" for part in _CUB_PARTS) + f"#line {following}"


def _mentions(words: list[str]) -> set[str]:
    """The names in some code, but for members. Also `name::` for a scope, `<<<` for a launch."""
    before = ["", *words]
    found = {w for b, w in zip(before, words, strict=False) if w.isidentifier() and b != "."}
    found |= {f"{b}::" for b, word in zip(before, words, strict=False) if word == "::"}
    if "cuda :: std" in (text := " ".join(words)) and not re.search(r"(?<!cuda :: )\bstd ::", text):
        found.discard("std::")
    return found | ({"<<<"} if "< < <" in text else set())
