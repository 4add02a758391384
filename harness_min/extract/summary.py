"""What a run comes to, as text, JSON and a plot."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness_min import tables
from harness_min.extract.record import Record

_COLOURS = {"kept": "#2f7ed8", "rejected": "#8a8f98"}


@dataclass(repr=False)
class Summary:
    out: Path
    records: list[Record]  # of the problems that were asked for
    resumed: int = 0

    @property
    def counts(self) -> dict[str, int]:
        found = Counter(record.status for record in self.records)
        return {status: found[status] for status in ("kept", "rejected", "failed")}

    @property
    def status(self) -> str:
        return "error" if self.counts["failed"] else "pass" if self.counts["kept"] else "fail"

    @property
    def reason(self) -> str:
        if self.status == "fail":
            return "none_kept" if any(r.kernels for r in self.records) else "no_triton"
        return next((record.reason for record in self.records if record.status == "failed"), "ok")

    @property
    def message(self) -> str:
        counts = ", ".join(f"{count} {status}" for status, count in self.counts.items())
        lines = [f"{counts}, in {self.out}."]
        lines += [f"{self.resumed} were settled by an earlier run."] * bool(self.resumed)
        if not any(record.kernels for record in self.records):
            lines.append("NO KERNEL WAS EXTRACTED: see each problem's reason.")
        elif not self.counts["kept"]:
            lines.append("NOTHING WAS KEPT: no problem was shown to be both right and faster.")
        if self.counts["failed"]:
            lines.append("Run the same command again to retry the failed ones.")
        return "\n".join(lines)

    def to_dict(self) -> dict[str, Any]:
        return {
            "status": self.status,
            "reason": self.reason,
            "message": self.message,
            "out": str(self.out),
            "counts": self.counts,
            "resumed": self.resumed,
            "problems": [record.row() | {"folder": str(record.folder)} for record in self.records],
        }

    def __repr__(self) -> str:
        rows = [("problem", "status", "reason", "kernels", "result")]
        for record in self.records:
            first, *rest = record.message.strip().splitlines() or [""]
            rows.append(
                (record.name, record.status, record.reason, str(len(record.kernels)), first)
            )
            rows += [("", "", "", "", line) for line in rest[:5] if record.status == "failed"]
        return "\n".join([tables.text(rows), self.message])


def plot(records: list[Record], file: Path) -> None:
    """Draw each timed problem's speed-up with its interval. With none timed, there is no plot."""
    from matplotlib import rc_context, ticker
    from matplotlib.figure import Figure

    timed = [(side, record) for record in records if (side := record.timed())]
    timed.sort(key=lambda pair: pair[0].speedup)
    file.unlink(missing_ok=True)
    if not timed:
        return
    figure = Figure(figsize=(7, 1.2 + 0.25 * len(timed)))
    axes = figure.subplots()
    for row, (side, record) in enumerate(timed):
        axes.barh(row, side.speedup - 1, left=1, color=_COLOURS[record.status])
        axes.plot(side.speedup_interval, (row, row), color="black", marker="|")
    axes.set_yticks(range(len(timed)), [record.name for _, record in timed], parse_math=False)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:g}x"))
    axes.set_xlabel("Speed-up over eager, with its 95% interval. Blue is kept.")
    axes.set_title(", ".join(sorted({record.gpu for _, record in timed})))
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "extract"}):
        figure.savefig(file, bbox_inches="tight", metadata={"Date": None})
