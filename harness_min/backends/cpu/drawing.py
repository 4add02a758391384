"""Show the memory model's counts as text, or as a table with each access pattern drawn."""

from collections.abc import Sequence
from html import escape

from harness_min import tables
from harness_min.backends.cpu.site import Site

_LABEL = "Modelled on the CPU, not measured"
_COLUMNS = ("line", "access", "requests", "sectors/request", "ideal", "bank conflicts", "code")
_EMPTY = "no global or shared memory access ran on the CPU"
_GOOD, _BAD = "#1e9e6a", "#d63c5e"
_WIDTH, _PITCH = 640, 20  # of a drawing, and of one of its 32 columns


def _cells(site: Site) -> list[str]:
    is_global = site.space == "global"
    return [
        str(site.line),
        f"{site.space} {site.kind}, {site.width} B",
        f"{site.requests:,}",
        f"{site.sectors / site.requests:.1f}" if is_global else "-",
        f"{site.ideal_sectors / site.requests:.1f}" if is_global else "-",
        "-" if is_global else f"{site.bank_conflicts:,}",
        site.code,
    ]


def text(sites: Sequence[Site]) -> str:
    if not sites:
        return f"{_LABEL}: {_EMPTY}."
    return f"{_LABEL}.\n{tables.text([_COLUMNS, *map(_cells, sites)])}"


def html(sites: Sequence[Site]) -> str:
    if not sites:
        return f"<p>{_LABEL}: {_EMPTY}.</p>"
    head = "".join(f"<th>{column}</th>" for column in _COLUMNS[:-1])
    rows = "".join(
        "<tr>" + "".join(f"<td>{escape(cell)}</td>" for cell in _cells(site)[:-1]) + "</tr>"
        for site in sites
    )
    # The costliest few, in the table's order.
    drawn = sorted(sites, key=lambda s: s.ideal_sectors - s.sectors - s.bank_conflicts)[:6]
    return (
        f'<div class="memory-model"><p><em>{_LABEL}.</em></p><div style="overflow-x:auto">'
        f"<table><thead><tr>{head}</tr></thead><tbody>{rows}</tbody></table></div>"
        f"{''.join(_figure(site) for site in sites if site in drawn)}</div>"
    )


def _figure(site: Site) -> str:
    lanes = {lane: offset for lane, offset in enumerate(site.pattern) if offset is not None}
    good = site.coalesced and not site.bank_conflicts
    draw = _sectors if site.space == "global" else _banks
    shapes, height, summary = draw(lanes, site.width, _GOOD if good else _BAD)
    caption = f"Line {site.line}, {site.space} {site.kind}, worst request: {summary}"
    dots = "".join(
        f'<circle cx="{_middle(lane)}" cy="6" r="4" fill="currentColor" '
        f'fill-opacity="{1 if lane in lanes else 0.15}"/>'
        for lane in range(32)
    )
    return (
        f'<p style="margin:1em 0 0.3em">{caption}<br><code>{escape(site.code)}</code></p>'
        f'<svg viewBox="0 0 {_WIDTH} {height}" role="img" aria-label="{caption}" '
        f'style="width:100%;max-width:{_WIDTH}px">{shapes}{dots}</svg>'
    )


def _middle(column: float) -> float:
    return (column + 0.5) * _PITCH


def _line(lane: int, x: float, colour: str) -> str:
    return f'<line x1="{_middle(lane)}" y1="6" x2="{x:.1f}" y2="46" stroke="{colour}"/>'


def _box(x: float, y: float, width: float, height: float, fill: str, opacity: float) -> str:
    return (
        f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}" '
        f'fill="{fill}" fill-opacity="{opacity}"/>'
    )


def _sectors(lanes: dict[int, int], width: int, colour: str) -> tuple[str, int, str]:
    """One box for each sector that is fetched, filled where a lane wants its bytes."""
    sectors = sorted({offset // 32 for offset in lanes.values()})
    pitch = _WIDTH / max(len(sectors), 4)
    byte = (pitch - 3) / 32
    shapes = [_box(n * pitch, 46, 32 * byte, 22, "currentColor", 0.15) for n in range(len(sectors))]
    for lane, offset in lanes.items():
        x = sectors.index(offset // 32) * pitch + offset % 32 * byte
        shapes += [
            _box(x, 46, width * byte, 22, colour, 1),
            _line(lane, x + width * byte / 2, colour),
        ]
    used = len(set(lanes.values())) * width
    summary = (
        f"{_count(len(lanes), 'lane')} (dots), {_count(len(sectors), 'sector')} (boxes), "
        f"{used} of {32 * len(sectors)} bytes used."
    )
    return "".join(shapes), 70, summary


def _banks(lanes: dict[int, int], width: int, colour: str) -> tuple[str, int, str]:
    """One column for each bank, stacked with the different words that are wanted from it."""
    words = {(offset + byte) // 4 for offset in lanes.values() for byte in range(0, width, 4)}
    depths = [sum(word % 32 == bank for word in words) for bank in range(32)]
    step = min(14, 96 // max(depths))
    shapes = [_line(lane, _middle(offset // 4 % 32), colour) for lane, offset in lanes.items()]
    for bank, depth in enumerate(depths):
        x = bank * _PITCH + 1
        shapes.append(_box(x, 46, _PITCH - 2, step * max(depths), "currentColor", 0.15))
        shapes += [_box(x, 46 + n * step, _PITCH - 2, step - 1, colour, 1) for n in range(depth)]
    summary = (
        f"{_count(len(lanes), 'lane')} (dots), 32 banks (columns), "
        f"up to {_count(max(depths), 'word')} from one bank."
    )
    return "".join(shapes), 48 + step * max(depths), summary


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
