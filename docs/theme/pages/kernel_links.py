"""Link a library kernel to its page wherever a page names it."""

import re
from collections import Counter

from docs.theme.pages.context import Context
from docs.theme.pages.kernels import Kernels, Source, folder_page
from docs.theme.pages.text import CODE, LINK, link

_PATH = r"\b\w+/\w+(?:\.(?:py|cuh?|h))?\b(?![/.]\w)"
_NAMED = re.compile(
    rf"^#+ .*|^[ \t]*(?:\?\?\?|!!!|===|/{{3,}} details).*|{LINK}|{CODE}|<[^>\n]*>"
    rf"|(?<![\w/.])(?P<path>{_PATH})",
    re.MULTILINE,
)


class KernelLinks:
    def __init__(self, context: Context, kernels: Kernels) -> None:
        self._context, self._kernels = context, kernels
        sources = kernels.sources.values()
        self._by_path = {n: s for s in sources for n in (s.name, s.name.removesuffix(".py"))}
        # A rung's file name alone will do, if no other operator has the same.
        times = Counter(source.file.name for source in sources)
        alone = [source for source in sources if source.rung and times[source.file.name] == 1]
        self._by_name = self._by_path | {n: s for s in alone for n in (s.file.name, s.file.stem)}

    def add(self, markdown: str, page: str) -> str:
        """Link each name in the text. A listing cannot hold links, so they follow it."""

        def linked(found: re.Match[str]) -> str:
            text = found[0]
            if found["fence"]:
                if page.startswith("kernels/") or " .cell" in text.partition("\n")[0]:
                    return text  # these have links of their own
                line = self._line(self._files(text), page)
                indent = text[: text.index(found["fence"])]
                return text + (line and f"\n\n{line}\n").replace("\n", f"\n{indent}")
            name = text.strip("`").removeprefix("harness_min/").removeprefix("kernels/")
            source = self._by_name.get(name) if found["ticks"] or found["path"] else None
            if source:
                return link(text, source.page, page) if source.page != page else text
            if not (found["ticks"] and (within := list(self._files(text).items()))):
                return text
            # A command or a call, such as `kernels.load("add/auto.py")`, leads to what it names.
            others = "".join(f" ({link(f'`{n}`', target, page)})" for n, target in within[1:])
            return link(text, within[0][1], page) + others

        return _NAMED.sub(linked, markdown)

    def for_cell(self, code: str, printed: str, page: str) -> str:
        """Links to what a notebook's cell names: files, and whole operators."""
        strings = dict.fromkeys(re.findall(r'(?="(\w+)")', code))
        operators = [name for name in strings if name in self._kernels.folders]
        pieces = " ".join(f"{operator}/{name}" for operator in operators for name in strings)
        files = self._files(f"{code} {pieces} {printed}")
        partly = set() if "ladder(" in code else {name.partition("/")[0] for name in files}
        whole = [name for name in operators if name not in partly]
        return self._line({name: folder_page(name) for name in whole} | files, page)

    def _files(self, text: str) -> dict[str, str]:
        names = re.findall(_PATH, text)
        found = (self._by_path[name] for name in names if name in self._by_path)
        return {source.name: source.page for source in found if _is_kernel(source)}

    def _line(self, targets: dict[str, str], page: str) -> str:
        links = " · ".join(link(f"`{name}`", target, page) for name, target in targets.items())
        return links and f"{self._context.say('in_library', links=links)}\n{{ .in-library }}"


def _is_kernel(source: Source) -> bool:
    """`softmax/model.py` may as well be a file of the gallery, or of a workspace."""
    return source.file.name != "model.py"
