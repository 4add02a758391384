"""What `build` returns, and its renderings."""

import itertools
import json
import textwrap
from dataclasses import asdict, dataclass, field
from typing import Any

from harness_min import tables
from harness_min.judge.verdict import EXIT_CODES, REASONS, SCHEMA
from harness_min.languages.builds import TARGETS, KernelBuild

LABEL = "compiled, not run"


@dataclass(repr=False)
class Builds:
    """A pass says that every kernel builds for every target, and nothing about its results."""

    problem: str
    candidate: str
    targets: list[str]
    versions: dict[str, str | None]
    reason: str = "ok"
    message: str = ""
    overrides: dict[str, Any] = field(default_factory=dict)
    needed_values: bool = False  # host code read tensors, so the kernels were emulated to go on
    builds: list[KernelBuild] = field(default_factory=list)

    @property
    def status(self) -> str:
        return REASONS[self.reason][0]

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.status]

    def conclude(self) -> None:
        """An autotuned kernel needs only one configuration that builds and fits."""
        wanted = dict.fromkeys((build.kernel, build.target) for build in self.builds)
        self.message = f"{sum(not build.error for build in self.builds)} built; {LABEL}."
        if not wanted:
            self.reason, self.message = "no_kernel", "The candidate launches no kernel of its own."
        for kernel, target in reversed(wanted):
            tried = [b for b in self.builds if (b.kernel, b.target) == (kernel, target)]
            if all(build.error for build in tried):
                self.reason, self.message = "build_failed", f"{kernel} does not build for {target}."
            elif not any(build.fits for build in tried):
                self.reason = "bad_launch"
                self.message = (
                    f"{kernel} needs more shared memory than {target}'s {TARGETS[target]:,} bytes."
                )

    def to_dict(self) -> dict[str, Any]:
        head = {"schema": SCHEMA, "command": "build", "status": self.status, "label": LABEL}
        builds = [asdict(build) | {"fits": build.fits} for build in self.builds]
        return head | {"device": "cpu", "seed": None} | vars(self) | {"builds": builds}

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), default=repr)

    def text(self, assembly: bool = False) -> str:
        head = "BUILT" if self.reason == "ok" else f"{self.status.upper()} ({self.reason})"
        lines = [f"{head}  {self.candidate}", self.message]
        if self.needed_values and self.builds:
            sizes = ", ".join(f"{name}={value}" for name, value in self.overrides.items())
            lines.append(
                "Its host code needs tensors' values, so it was emulated on the CPU to find the "
                f"launches{f', with {sizes}' if sizes else ''}."
            )
        for kernel, builds in itertools.groupby(self.builds, lambda build: build.kernel):
            lines += ["", f"{kernel} ({LABEL})", *_table(list(builds))]
        errors: dict[str, KernelBuild] = {}
        for build in self.builds:
            errors.setdefault(build.error, build)
        for error, build in errors.items():
            if error:
                lines += ["", f"{build.kernel} for {build.target}:", textwrap.indent(error, "  ")]
        for build in self.builds if assembly else []:
            if not build.error:
                kind = "PTX" if build.target.startswith("sm_") else "AMD assembly"
                title = f"{kind} of {build.kernel} for {build.target}, {build.launch} ({LABEL})"
                lines += ["", f"==== {title}", build.assembly.rstrip()]
        return "\n".join(lines)

    __repr__ = text


def _table(builds: list[KernelBuild]) -> list[str]:
    rows = [("target", "registers", "spill bytes", "shared bytes", "launch")]
    for b in builds:
        note = "" if b.error or b.fits else " (too much shared memory)"
        figures = ("", "", "does not build")
        if not b.error:
            figures = (str(b.registers), f"{b.spill_bytes:,}", f"{b.shared_bytes:,}")
        rows.append((b.target, *figures, f"{b.launch}{note}"))
    return tables.text(rows, right=(1, 2, 3), indent="  ").splitlines()
