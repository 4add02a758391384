"""What a batch comes to."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from harness_min import tables
from harness_min.batch.pairs import Pairing
from harness_min.judge.verdict import NEXT_DOOR

FAST_P = (0.0, 0.5, 1.0, 1.5, 2.0)
_NOT_KERNELBENCH = (
    "This is not the figure that KernelBench's scripts give. They take only sample 0, mean times, "
    "and a baseline with cuDNN's TF32 on; here samples are averaged, times are medians, and the "
    "checks are stricter."
)


@dataclass(repr=False)
class Summary:
    command: str
    records: list[dict[str, Any]]  # one verdict for each pair, as in the JSON Lines file
    pairing: Pairing
    resumed: int
    # The same, but timed as declared where they failed next door. None: only that was judged.
    declared: list[dict[str, Any]] | None = None

    @property
    def counts(self) -> dict[str, int]:
        found = Counter(record["status"] for record in self.records)
        return {status: found[status] for status in ("pass", "fail", "error", "unknown")}

    @property
    def fast_p(self) -> dict[float, float]:
        """The share of all problems that are solved, and over p times as fast.

        A problem with no candidate counts as unsolved; one with several, as their average.
        """
        return self._score(self.records, ("ok",))

    @property
    def fast_p_as_declared(self) -> dict[float, float]:
        """The same, forgiving what is wrong only at sizes and layouts that no problem declares."""
        return self._score(self.declared or self.records, ("ok", *NEXT_DOOR))

    def _score(self, records: list[dict[str, Any]], right: tuple[str, ...]) -> dict[float, float]:
        speedups: dict[str, list[float]] = {name: [0.0] for name in self.pairing.without_candidate}
        for record in records:
            speedup = (record.get("speedup") or 1.0) if record["reason"] in right else 0.0
            speedups.setdefault(record["task"], []).append(speedup)
        return {
            p: sum(sum(s > p for s in own) / len(own) for own in speedups.values()) / len(speedups)
            for p in (FAST_P if self.command == "bench" else FAST_P[:1])
        }

    @property
    def status(self) -> str:
        return next((s for s in ("error", "fail", "unknown") if self.counts[s]), "pass")

    def to_dict(self) -> dict[str, Any]:
        return {
            "status": self.status,
            "counts": self.counts,
            "fast_p": {f"{p:g}": share for p, share in self.fast_p.items()},
            "fast_p_as_declared": {f"{p:g}": share for p, share in self.fast_p_as_declared.items()},
            "without_candidate": self.pairing.without_candidate,
            "helpers": self.pairing.helpers,
            "unmatched": self.pairing.unmatched,
            "resumed": self.resumed,
        }

    def __repr__(self) -> str:
        rows = [(r["status"], r["reason"], r["candidate"]) for r in self.records]
        lines = tables.text([row for row in rows if row[0] != "pass"]).splitlines()
        counts = ", ".join(f"{count} {status}" for status, count in self.counts.items())
        lines.append(f"{counts}; {len(self.pairing.without_candidate)} problems have no candidate.")
        for title, names in (
            ("Counted as unsolved", self.pairing.without_candidate),
            ("Taken for helpers, not problems", self.pairing.helpers),
            ("Candidates of no problem", self.pairing.unmatched),
        ):
            more = f" and {len(names) - 10} more" * (len(names) > 10)
            lines += [tables.printable(f"{title}: {', '.join(names[:10])}{more}.")] * bool(names)
        lines += [f"{self.resumed} verdicts were kept from an earlier run."] * bool(self.resumed)
        scores = {"In general": self.fast_p, "As declared": self.fast_p_as_declared}
        if self.declared is None:
            del scores["In general"]
        for title, score in scores.items():
            shares = "  ".join(f"fast_{p:g} = {share:.2f}" for p, share in score.items())
            lines.append(f"{title + ':':<13}{shares}")
        return "\n".join([*lines, _NOT_KERNELBENCH])
