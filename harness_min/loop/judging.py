"""Ask the judge. It is given copies from the record, never the workspace's own files."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import harness_min
from harness_min import atomic
from harness_min.isolation import timeouts
from harness_min.judge.verdict import Verdict, relative_to
from harness_min.loop.store import layout
from harness_min.loop.store.experiment import Experiment
from harness_min.loop.store.layout import WorkspaceError
from harness_min.loop.store.workspace import Workspace


@dataclass
class Judge:
    """How candidates are judged. The options are those of `bench` and `profile`."""

    device: str = "auto"
    timeout: float = 300.0
    mode: str = "quick"
    ncu: bool = False

    def __post_init__(self) -> None:
        if self.mode not in ("quick", "full"):
            raise WorkspaceError(f"The mode is quick or full, not {self.mode!r}.")
        try:
            timeouts.validate(self.timeout)
        except ValueError as error:
            raise WorkspaceError(str(error)) from None

    def gpu(self) -> str | None:
        """Choose the device, once, and return its name. None: nothing can be timed."""
        from harness_min.backends import devices

        try:
            chosen = devices.choose(self.device)
        except ValueError as error:
            raise WorkspaceError(str(error)) from None
        self.device = str(chosen)
        return devices.name(chosen) if chosen.type == "cuda" else None

    def run(
        self, problem: Path, candidate: Path, against: list[Path] | None, **options: Any
    ) -> tuple[Verdict, str]:
        """Return a verdict and a profile. With `against`, even an empty list, it is timed."""
        options |= {"device": self.device, "timeout": self.timeout}
        if against is None:
            return harness_min.check(problem, candidate, **options), ""
        from harness_min.profile import profile

        found = profile(
            problem, candidate, against=against, mode=self.mode, ncu=self.ncu, **options
        )
        return found.verdict, repr(found) if found.roofs else ""

    def evaluate(
        self,
        workspace: Workspace,
        number: int,
        source: bytes,
        rival: Experiment | None,
        seed: int | None = None,
    ) -> tuple[Verdict, str]:
        """Judge experiment `number`. On a GPU, time it, the reference and the rival in one run."""
        sources = {number: source} | ({rival.number: rival.source} if rival else {})
        return self._staged(workspace, sources, timed=bool(self.gpu()), seed=seed)

    def require_ready(self, workspace: Workspace) -> None:
        """Try the problem against itself, before an agent is paid for a round that must fail."""
        device = self.gpu() or "cpu"
        if any(e.verdict and e.verdict.device == device for e in workspace.experiments):
            return
        itself = {0: workspace.files[layout.PROBLEM]}
        verdict, _ = self._staged(workspace, itself, timed=False, allow_library=True)
        if verdict.status in ("error", "unknown"):
            raise WorkspaceError(
                f"The problem cannot be judged here ({verdict.reason}). {verdict.message}\n"
                "To change the problem or its sizes, make a new workspace with `harness-min init`."
            )

    def _staged(
        self, workspace: Workspace, sources: dict[int, bytes], timed: bool, **options: Any
    ) -> tuple[Verdict, str]:
        settings = workspace.settings
        options = {"allow_library": settings.allow_library} | options
        with tempfile.TemporaryDirectory(prefix="harness-min-", ignore_cleanup_errors=True) as name:
            stage = Path(name).resolve()
            problem, files = stage / layout.PROBLEM, [stage / layout.experiment(n) for n in sources]
            for folder in (file.parent for file in [problem, *files]):
                for path, content in workspace.frozen().items():
                    atomic.write(folder / path, content)
            for file, source in zip(files, sources.values(), strict=True):
                atomic.write(file, source)
            against = files[1:] if timed else None
            verdict, profile = self.run(
                problem, files[0], against, overrides=settings.overrides, **options
            )
        # The copies have the same paths as the record, so the verdict can name the record's files.
        return verdict.relative_to(stage), relative_to(stage, profile)
