"""What a call of `load_inline` or `load` asks to have built."""

import functools
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import FrameType
from typing import Any

from harness_min.backends.errors import BuildError, Unsupported
from harness_min.backends.outline import tokenize
from harness_min.backends.source import Place, Source

_BINDINGS = "functions"  # what messages call the code that torch writes for that argument


class ExtensionBuildError(BuildError, RuntimeError):
    """torch raises RuntimeError for a failed build, and candidates catch it by that name."""


@dataclass(frozen=True)
class Unit:
    """One file for the compiler. Its text is its pieces', joined as torch joins them."""

    name: str
    pieces: tuple[Source, ...]
    options: tuple[str, ...]
    folder: Path | None = None  # where the file stands, if it is the user's own

    @property
    def is_cuda(self) -> bool:
        return self.name.endswith((".cu", ".cuh"))

    @functools.cached_property
    def source(self) -> Source:
        text = "\n".join(piece.text for piece in self.pieces)
        return Source(text, self.options, self.name, 1, self.folder)

    @functools.cached_property
    def texts(self) -> list[str]:
        """Its own text, and that of the user's headers."""
        return [self.source.text, *self.source.headers().values()]

    @functools.cached_property
    def words(self) -> frozenset[str]:
        code = (token[0] for text in self.texts for token in tokenize(text))
        return frozenset(re.findall(r"\w+", " ".join(word for word in code if word[0] != '"')))

    def place(self, line: int) -> Place:
        for piece in self.pieces:
            if line <= (count := piece.text.count("\n") + 1) or piece is self.pieces[-1]:
                break
            line -= count
        return piece.place(Source.NAME, line)


@dataclass(frozen=True)
class Project:
    name: str
    units: tuple[Unit, ...]
    libraries: tuple[str, ...]
    is_python_module: bool
    host_options: tuple[str, ...]

    @classmethod
    def of(cls, arguments: Mapping[str, Any], caller: FrameType) -> "Project":
        """`arguments` are those of either function, by name, with their defaults."""
        folders = [f"-I{Path(path).resolve()}" for path in arguments["extra_include_paths"] or []]
        common = [f"-DTORCH_EXTENSION_NAME={arguments['name']}", *folders]
        host = (*common, *_split(arguments["extra_cflags"]))
        device = (*common, *_split(arguments["extra_cuda_cflags"]))
        if arguments.get("sycl_sources") or arguments.get("is_standalone"):
            raise Unsupported("The CPU runner builds neither SYCL nor a standalone program.")
        if "sources" in arguments:
            units = [
                _file(Path(path), host, device, caller) for path in listed(arguments["sources"])
            ]
        else:
            units = _inline(arguments, host, device, caller)
        linking = _split(arguments["extra_ldflags"])
        libraries = tuple(flag for flag in linking if re.match(r"-l|[^-]", flag))
        return cls(arguments["name"], tuple(units), libraries, arguments["is_python_module"], host)

    def owns(self, file: str) -> bool:
        return any(Path(file).name == u.name or u.source.owns(file) for u in self.units)

    def place(self, file: str, line: int) -> Place:
        if unit := next((unit for unit in self.units if unit.name == Path(file).name), None):
            return unit.place(line)
        if file == Source.NAME:  # the runtime knows no line
            return self.units[-1].place(line)
        return self.units[0].source.place(file, line)

    def failure(self, shown: str) -> ExtensionBuildError:
        if shown.startswith(f"{_BINDINGS}:"):
            shown += "\nEach name in `functions` must be declared once in cpp_sources."
        return ExtensionBuildError(f"Error building extension '{self.name}':\n{shown}")


def listed(value: Any) -> list[Any]:
    return [value] if isinstance(value, str | Path) else list(value or [])


def _split(flags: Sequence[str] | None) -> list[str]:
    """torch hands its flags to a shell, so one string may hold several."""
    line = re.sub(r"(^|\s)(-[DUI])\s+", r"\1\2", " ".join(flags or []))
    return shlex.split(line)


def _file(path: Path, host: tuple[str, ...], device: tuple[str, ...], caller: FrameType) -> Unit:
    source = Source.of(path, (), caller)
    options = device if path.suffix in (".cu", ".cuh") else host
    return Unit(path.name, (source,), options, source.folder)


def _inline(
    arguments: Mapping[str, Any], host: tuple[str, ...], device: tuple[str, ...], caller: FrameType
) -> list[Unit]:
    def pieces(name: str, texts: Any, *headers: str) -> list[Source]:
        implicit = [] if arguments.get("no_implicit_headers") else headers
        found = [Source.inline(text, (), caller, name) for text in listed(texts)]
        return [*(Source(f"#include <{header}>", file=name) for header in implicit), *found]

    main = pieces("cpp_sources", arguments["cpp_sources"], "torch/extension.h")
    if arguments["functions"] is not None:
        wrap = "torch::wrap_pybind_function" * arguments["with_pytorch_error_handling"]
        named = arguments["functions"]
        documented = named if isinstance(named, dict) else {name: name for name in listed(named)}
        lines = [f'm.def("{name}", {wrap}({name}), "{doc}");' for name, doc in documented.items()]
        module = "\n".join(["PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {", *lines, "}"])
        main.append(Source(module, file=_BINDINGS, first_line=0))
    units = [Unit("main.cpp", tuple(main), host)]
    if arguments["cuda_sources"]:
        headers = ("torch/types.h", "cuda.h", "cuda_runtime.h")
        device_code = pieces("cuda_sources", arguments["cuda_sources"], *headers)
        units.append(Unit("cuda.cu", tuple(device_code), device))
    return units
