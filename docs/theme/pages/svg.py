"""Make SVG files fit for use inside a page."""

import re
from pathlib import Path
from xml.etree import ElementTree

from docs.theme.pages.context import PageError

# As in harness_min/course/plots.py, which needs matplotlib. A test keeps the two in step.
INK = "#757575"
_XLINK = "{http://www.w3.org/1999/xlink}href"


def figure(file: Path, lang: str) -> ElementTree.Element:
    """Read a drawing, and keep only one language's elements."""
    if not file.is_file():
        raise PageError(f"there is no figure docs/theme/figures/{file.name}")
    try:
        root = _parse(file.read_text(encoding="utf-8"))
    except ElementTree.ParseError as error:
        raise PageError(f"docs/theme/figures/{file.name} is not valid XML: {error}") from error
    other = {"en": "zh", "zh": "en"}[lang]
    _remove(root, {e for e in root.iter() if other in e.get("class", "").split()})
    root.set("role", "img")
    return root


def plot(source: str) -> ElementTree.Element:
    """Read matplotlib's SVG, and let its ink follow the theme."""
    root = _parse(source.replace(INK, "currentColor"))
    # Its one style rule selects `*`, which inline would mean the whole page.
    _remove(root, {e for e in root.iter() if e.tag in ("style", "metadata")})
    root.attrib.pop("height", None)
    texts = ("".join(text.itertext()).split() for text in root.iter("text"))
    labels = [" ".join(words) for words in texts if any(map(str.isalpha, "".join(words)))]
    root.attrib |= {"role": "img", "aria-label": "; ".join(labels)}
    return root


def inline(root: ElementTree.Element, prefix: str) -> str:
    """Serialise with every id prefixed, since all the drawings on a page share one set of ids."""
    for element in root.iter():
        for name, value in element.items():
            if name in ("id", "aria-labelledby", "aria-describedby"):
                value = " ".join(prefix + word for word in value.split())
            elif name == "href" and value.startswith("#"):
                value = f"#{prefix}{value[1:]}"
            element.set(name, re.sub(r"url\((['\"]?)#", rf"url(\1#{prefix}", value))
    root.set("data-search-exclude", "true")
    return ElementTree.tostring(root, encoding="unicode")


def standalone(root: ElementTree.Element) -> str:
    """Serialise as an image, which inherits no colour or font, and may meet either background."""
    root.attrib |= {"xmlns": "http://www.w3.org/2000/svg", "color": INK}
    root.attrib.setdefault("fill", "currentColor")
    root.attrib.setdefault("font-family", "sans-serif")
    return ElementTree.tostring(root, encoding="unicode")


def _parse(source: str) -> ElementTree.Element:
    root = ElementTree.fromstring(source)
    for element in root.iter():  # HTML knows no namespaces
        element.tag = element.tag.rpartition("}")[2]
        if _XLINK in element.attrib:
            element.set("href", element.attrib.pop(_XLINK))
    return root


def _remove(root: ElementTree.Element, unwanted: set[ElementTree.Element]) -> None:
    for parent in list(root.iter()):
        for child in [child for child in parent if child in unwanted]:
            index = list(parent).index(child)
            if index:  # the text after an element belongs to its parent
                parent[index - 1].tail = (parent[index - 1].tail or "") + (child.tail or "")
            else:
                parent.text = (parent.text or "") + (child.tail or "")
            parent.remove(child)
