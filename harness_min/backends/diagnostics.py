"""Read the errors of NVRTC, nvcc, g++ and clang++, and say them in a few lines."""

import re
from dataclasses import dataclass, field

from harness_min.backends.source import Origin

# Later errors mostly follow from the first ones.
_SHOWN = 3
# A message that spells out template arguments can run to pages.
_LONGEST = 300

_PLACE = r"(?P<file>[^\s:][^:\n]*?)(?:\((?P<line>\d+)\)|:(?P<row>\d+)(?::\d+)?):\s+"
_ERROR = re.compile(rf"{_PLACE}(?:fatal |catastrophic )?error(?: #[\w-]+)?: (?P<message>.*)")
_CONTEXT = re.compile(rf"{_PLACE}(?P<message>.*)")
_INSTANTIATION = re.compile(r"instantiation of .* at line (\d+)(?: of (.+))?")
_ELSEWHERE = re.compile(r"\berror\b|\bfatal\b|undefined (reference|symbol)|multiple def", re.I)


@dataclass
class Diagnostic:
    """One error, at a line of a file as the compiler knew it."""

    file: str
    line: int
    message: str
    callers: list[tuple[str, int]] = field(default_factory=list)  # that instantiated the template
    notes: list[tuple[str, int]] = field(default_factory=list)  # such as the overloads it tried

    @property
    def trail(self) -> list[tuple[str, int]]:
        return [(self.file, self.line), *self.callers]


def errors(log: str) -> list[Diagnostic]:
    found: list[Diagnostic] = []
    callers: list[tuple[str, int]] = []  # g++ names them before the error; the others after it
    in_error = False
    for text in log.replace("‘", "'").replace("’", "'").splitlines():
        if error := _ERROR.match(text):
            found.append(Diagnostic(*_place(error), error["message"].strip(), callers))
            callers, in_error = [], True
        elif context := _CONTEXT.match(text):
            if context["message"].startswith("required from"):
                callers.append(_place(context))
            elif context["message"].startswith("warning"):
                in_error = False
            elif in_error:
                requested = "requested here" in text
                (found[-1].callers if requested else found[-1].notes).append(_place(context))
        elif in_error and (caller := _INSTANTIATION.search(text)):
            found[-1].callers.append(((caller[2] or found[-1].file).strip(), int(caller[1])))
        elif in_error and re.match(r"\s+(argument|operand) types are", text):
            found[-1].message += f"; {text.strip()}"
    return found


def errors_of_failure(log: str | None) -> list[Diagnostic]:
    """None is a success. Any log gives at least one error, though a linker's has no place."""
    return [] if log is None else errors(log) or [Diagnostic("", 0, _causes(log))]


def _causes(log: str) -> str:
    lines = [line.strip() for line in log.splitlines() if line.strip()]
    causes = [line for line in lines if _ELSEWHERE.search(line)] or lines[-_SHOWN:]
    return "\n".join(map(_shortened, causes[:_SHOWN]))


def _place(found: re.Match[str]) -> tuple[str, int]:
    return found["file"], int(found["line"] or found["row"])


def describe(error: Diagnostic, origin: Origin) -> str:
    """Give the error at the user's own line, and quote that line."""
    if not error.file:
        return error.message
    file, line = next((p for p in error.trail if origin.owns(p[0])), error.trail[0])
    place = origin.place(file, line)
    return f"{place}: error: {_shortened(error.message)}\n    {_shortened(place.code)}".rstrip()


def brief(log: str, origin: Origin) -> str:
    """Cut a compiler's output down to its first errors."""
    if not (found := errors(log)):
        return _causes(log)
    by_line: dict[str, str] = {}
    for text in (describe(error, origin) for error in found):
        by_line.setdefault(text.partition(": error")[0], text)
    shown = list(by_line.values())
    more = [f"... and errors on {len(shown) - _SHOWN} more lines."] * (len(shown) > _SHOWN)
    return "\n".join(shown[:_SHOWN] + more)


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}..."
