"""ATen's operators for host code: their C++ declarations, and what a call of one does.

The declarations are the installed torch's own, for the operators that a source names, with bodies
that call Python. So overloads and defaults are as on a GPU, and the judge sees torch do the work.
"""

import functools
import re
from collections.abc import Iterable
from typing import Any

import torch

from harness_min.backends import internals, stand_in
from harness_min.backends.internals import pytree
from harness_min.languages.extension import torch_headers

_DEFINITION = re.compile(
    r"^// aten::(?P<operator>[\w.]+)\(.*\n"
    r"inline (?P<result>.*?) (?:Tensor::)?(?P<name>\w+)\((?P<parameters>.*)\)(?: const)? {\n"
    r"\s*return at::_ops::\w+::call\((?P<arguments>.*)\);$",
    re.MULTILINE,
)
_METHOD = re.compile(r"^  \S.*? (\w+)\((.*)\) const;$", re.MULTILINE)
_DEFAULT = re.compile(r"=(\{[^}]*\}|[^,]*)")
_LACKING_TYPE = re.compile(r"Sym[A-Z]|Dimname|Generator|Storage|Stream|QScheme|c10::List")
_RANDOM = ", ::std::optional<at::Generator> generator=::std::nullopt"
# They take tensors from both the host and the GPU.
_MIXING = re.compile(r"copy_|to|index(_put_?)?|\w+_as_?|is_same_size")


def declarations(words: Iterable[str]) -> dict[str, str]:
    """Write the two headers that include/hm/tensor.h reads."""
    wanted = set(words)
    headers = [torch_headers.read(f"ATen/ops/{n}.h") for n in torch_headers.operators_among(wanted)]
    functions = (found for text in headers for found in _DEFINITION.finditer(text))
    return {
        "hm_functions.h": "".join(
            _definition(found, found["parameters"], "")
            for found in functions
            if found["name"] in wanted
        ),
        "hm_methods.h": "".join(text for name, text in _methods() if name in wanted),
    }


@functools.cache
def _methods() -> list[tuple[str, str]]:
    """A method's defaults stand in the class, and its body further down."""
    header = torch_headers.read("ATen/core/TensorBody.h")
    declared = {(name, _DEFAULT.sub("", text)): text for name, text in _METHOD.findall(header)}
    return [
        (found["name"], _definition(found, declared[key], "const"))
        for found in _DEFINITION.finditer(header)
        if (key := (found["name"], found["parameters"])) in declared
    ]


def _definition(found: re.Match[str], parameters: str, qualifier: str) -> str:
    arguments = found["arguments"].replace("const_cast<Tensor&>(*this)", "*this")
    if parameters.endswith(_RANDOM):
        parameters, arguments = (
            parameters.removesuffix(_RANDOM),
            arguments.removesuffix(", generator"),
        )
    result = re.sub(r"const | ?&", "", found["result"])  # a handle is as good as a reference to one
    if _LACKING_TYPE.search(parameters + result):
        return ""
    call = ", ".join(filter(None, [f'"{found["operator"]}"', arguments]))
    return (
        f"inline {result} {found['name']}({parameters}) {qualifier} "
        f"{{ return hm::op<{result}>({call}); }}\n"
    )


def call(name: str, *values: Any) -> Any:
    """Run an operator such as "sum.dim_IntList", given its arguments in its schema's order.

    All tensors are really on the CPU. This keeps track of those that would be on the host.
    """
    family, _, overload = name.partition(".")
    operator = getattr(getattr(torch.ops.aten, family), overload or "default")
    tensors = [x for x in pytree.tree_leaves(values) if isinstance(x, torch.Tensor)]
    is_on_host = _destination(name, values, tensors)
    values = pytree.tree_map_only(torch.device, lambda _: torch.device("cpu"), values)
    pairs = list(zip(internals.schema_arguments(operator), values, strict=False))
    result = operator(
        *(value for parameter, value in pairs if not parameter.kwarg_only),
        **{parameter.name: value for parameter, value in pairs if parameter.kwarg_only},
    )
    if family == "to" and result is tensors[0] and stand_in.on_host(result) != is_on_host:
        result = result.clone()
    for x in pytree.tree_leaves(result):
        if is_on_host and isinstance(x, torch.Tensor) and all(x is not y for y in tensors):
            stand_in.put_on_host(x)
    return result


def _destination(name: str, values: tuple[Any, ...], tensors: list[torch.Tensor]) -> bool:
    """Would the result be on the host?"""
    if device := next((x for x in values if isinstance(x, torch.device)), None):
        return device.type == "cpu"
    if name in ("to.other", "type_as"):
        return stand_in.on_host(tensors[1])
    if _MIXING.fullmatch(name.partition(".")[0]):
        return stand_in.on_host(tensors[0])
    is_on_host = all(map(stand_in.on_host, tensors))
    if not is_on_host and any(x.dim() and stand_in.on_host(x) for x in tensors):
        raise RuntimeError(
            f"Expected all tensors to be on the same device, but {name} was given some on cuda:0 "
            "and some on the host."
        )
    return is_on_host
