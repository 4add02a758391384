"""A profile, as data, text and HTML."""

from dataclasses import asdict, dataclass, field
from html import escape
from typing import Any

from harness_min import tables
from harness_min.backends.roofs import Roofs
from harness_min.judge.render import Table, kernel_rows
from harness_min.judge.verdict import Verdict


@dataclass
class Finding:
    """What limits one row of the verdict's kernel table. `counters` are named in ncu.COUNTERS."""

    name: str
    code: str
    advice: str
    counters: dict[str, float] = field(default_factory=dict)


@dataclass(repr=False)
class Profile:
    verdict: Verdict
    roofs: Roofs | None = None
    precision: str = "fp32"  # which compute roof applies
    bandwidth_gbs: float | None = None
    tflops: float | None = None
    diagnosis: str = ""
    findings: list[Finding] = field(default_factory=list)
    no_counters: str = ""  # why Nsight Compute's counters are missing, if they are

    def to_dict(self) -> dict[str, Any]:
        own = {name: value for name, value in asdict(self).items() if name != "verdict"}
        return self.verdict.to_dict() | {"profile": own}

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "Profile":
        own = dict(data["profile"])
        own["roofs"] = own["roofs"] and Roofs(**own["roofs"])
        own["findings"] = [Finding(**finding) for finding in own["findings"]]
        return cls(Verdict.from_dict(data), **own)

    def __repr__(self) -> str:
        if not self.roofs:
            return repr(self.verdict)
        parts = (
            part if isinstance(part, str) else tables.text(part, right=tables.FIGURES, indent="  ")
            for part in self._parts()
        )
        return tables.printable("\n".join(parts))

    def _repr_html_(self) -> str:
        if not self.roofs:
            return self.verdict._repr_html_()
        parts = (
            f"<p>{escape(part)}</p>" if isinstance(part, str) else tables.html(part)
            for part in self._parts()
        )
        return "\n".join(['<div class="verdict">', *parts, "</div>"])

    def _parts(self) -> list[str | Table]:
        assert self.roofs
        verdict, roof = self.verdict, self.roofs.tflops[self.precision]
        rates = f"{self.bandwidth_gbs:,.0f} of {self.roofs.bandwidth_gbs:,.0f} GB/s"
        if self.tflops is not None:
            rates += f", {self.tflops:.3g} of {roof:.3g} TFLOP/s ({self.precision})"
        parts: list[str | Table] = [
            f"{verdict.candidate} on {verdict.device}: {verdict.candidate_ms:.4g} ms, {rates}",
            self.diagnosis,
            kernel_rows(verdict.kernel_table),
        ]
        if counted := [finding for finding in self.findings if finding.counters]:
            names = dict.fromkeys(name for finding in counted for name in finding.counters)
            table: Table = [("Nsight Compute", *(finding.name[:24] for finding in counted))]
            table += [(name, *(_number(f.counters.get(name)) for f in counted)) for name in names]
            parts.append(table)
        parts += [f"{f.name}: {f.advice}" for f in self.findings if f.code != "unknown"]
        return parts + [self.no_counters] * bool(self.no_counters)


def _number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if value >= 100 or value.is_integer() else f"{value:.1f}"
