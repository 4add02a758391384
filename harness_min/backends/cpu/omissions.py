"""Leave out what the runner cannot compile, so that the rest of a source still runs.

A function with such a construct keeps its signature, and stops when it is called. Any other
declaration is erased, and whatever mentions it is left out in turn.
"""

import json
import re
from collections.abc import Callable

from harness_min.backends.cpu.preprocessed import Preprocessed
from harness_min.backends.diagnostics import Diagnostic
from harness_min.backends.errors import Unsupported
from harness_min.backends.outline import Declaration, blank, edited, outline

# A compiler reports templates' errors only once the rest parses, and a signature's may take two.
_ROUNDS = 8
_STOP = '{ hm_stop("unsupported", '


def compile_the_rest(
    code: Preprocessed,
    attempt: Callable[[Preprocessed], list[Diagnostic]],
    construct: Callable[[Diagnostic], str],
    refusal: Callable[[str, Diagnostic], Unsupported],
) -> dict[str, str]:
    """Call `attempt` until it reports no error. Return the names that were erased, and why.

    `construct` names what an error is about, or raises if the source is at fault.
    """
    erased: dict[str, str] = {}
    blocker: Diagnostic | None = None
    for _ in range(_ROUNDS):
        if not (errors := attempt(code)):
            return erased
        # An error in the list of kernels to launch only follows from an earlier one.
        if not blocker or errors[0].file in code.files:
            blocker = errors[0]
        if not (edits := _Round(code, erased).edits(errors, construct)):
            break
        code = Preprocessed(edited(code.text, edits), code.own_folders)
    assert blocker
    raise refusal(construct(blocker), blocker)


class _Round:
    def __init__(self, code: Preprocessed, erased: dict[str, str]) -> None:
        self._code, self._erased = code, erased
        self._parts = [part for whole in outline(code.tokens) for part in _parts(whole)]
        self._edits: dict[Declaration, tuple[int, int, str]] = {}

    def edits(
        self, errors: list[Diagnostic], construct: Callable[[Diagnostic], str]
    ) -> list[tuple[int, int, str]]:
        for error in errors:
            found = ((part, line) for file, line in error.trail for part in self._at(file, line))
            part, line = next(found, (None, 0))
            if part and part not in self._edits:
                in_body = part.body is not None and line >= self._code.place(part.body)[1]
                self._leave_out(part, construct(error), in_body)
        return list(self._edits.values())

    def _at(self, file: str, line: int) -> list[Declaration]:
        """Find the declarations on a line, the innermost first."""
        place = self._code.place
        return [p for p in self._parts if place(p.start) <= (file, line) <= place(p.end)]

    def _leave_out(self, part: Declaration, construct: str, in_body: bool) -> None:
        text = self._code.text
        if part.body and in_body and not text.startswith(_STOP, part.body):
            stop = f"{_STOP}{json.dumps(construct)}); }}"
            self._edits[part] = part.body, part.end, stop + blank(text[part.body : part.end])
            return
        if (
            part.body
            and in_body
            and (earlier := re.match(r'".*?"', text[part.body + len(_STOP) :]))
        ):
            construct = json.loads(earlier[0])
        self._edits[part] = part.start, part.end, blank(text[part.start : part.end])
        self._erased |= dict.fromkeys(part.names, construct)
        # Otherwise a call might quietly go to another overload of the same name.
        for other in self._parts:
            if other not in self._edits and part.names & set(_own_words(other)) - other.names:
                self._leave_out(other, construct, part.names.isdisjoint(other.head))


def _parts(declaration: Declaration) -> list[Declaration]:
    """List a class's functions and then the class. Its other members fall with it."""
    inner = (m for m in declaration.members if m.body or m.members)
    return [*(part for member in inner for part in _parts(member)), declaration]


def _own_words(part: Declaration) -> list[str]:
    if not part.members:
        return part.words
    return part.head + [word for m in part.members if not m.body for word in _own_words(m)]
