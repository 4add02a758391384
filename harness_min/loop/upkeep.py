"""The two changes to a record that only its user asks for: `repair` and `redact`."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass

from harness_min import atomic, credentials, tables
from harness_min.loop import logbook, text
from harness_min.loop.report import page
from harness_min.loop.store import guard, layout
from harness_min.loop.store.layout import Folder, WorkspaceError
from harness_min.loop.store.ledger import Ledger, from_text, to_text
from harness_min.loop.store.record import WorkspaceRecord
from harness_min.loop.store.workspace import Workspace

_REVIEWER = re.compile(rb"^--- reply of (.*) ---$", re.MULTILINE)


def repair(folder: Folder = ".", *, say: text.Say | None = None) -> list[str]:
    """Put back the problem and the records that you have edited, and return their paths.

    Your versions are kept in a new folder, undone-*.
    """
    workspace = Workspace(folder, say)
    with workspace.locked():
        return workspace.repair()


def redact(
    folder: Folder = ".", secrets: Sequence[str] = (), *, say: text.Say | None = None
) -> list[str]:
    """Take credentials out of a workspace, its ledger included, and return the files that changed.

    These are `secrets`, the credentials in the environment and on the recorded command lines, and
    whatever looks like one. Copies of the workspace, and Git's history, still have them.
    """
    secrets = [secrets] if isinstance(secrets, str) else list(secrets)
    if any(len(secret.strip()) < 4 for secret in secrets):
        raise WorkspaceError("A secret needs 4 characters or more: less would match everywhere.")
    workspace = Workspace(folder, say)
    with workspace.locked():
        if workspace.pending:  # its journal may hold them too
            logbook.interrupt(workspace, workspace.pending, undo=False)
        scrub, old = _Scrub.of(workspace, secrets), workspace.files
        ledger = workspace.ledger.rewritten(scrub)
        _require_same_outcomes(workspace, ledger)
        changed = [path for path in old if ledger.files.get(path) != old[path]]
        workspace.rewrite(ledger)
        loose = [*workspace.root.glob("undone-*/**/*"), *workspace.root.glob("solution/**/*")]
        for file in loose:
            path = file.relative_to(workspace.root).as_posix()
            if "/." not in path and (content := guard.read(file)) is not None:
                if (clean := scrub(path, content)[1]) != content:
                    atomic.write(file.resolve(), clean)
                    changed.append(path)
        page.write(workspace)
    return sorted(set(changed))


@dataclass
class _Scrub:
    mask: credentials.Mask
    spellings: dict[str, str]  # of secrets and of commands with secrets, as the records have them
    renamed: dict[str, str]  # a pattern is named after its idea, which may have had one

    @classmethod
    def of(cls, workspace: Workspace, secrets: list[str]) -> "_Scrub":
        reviews = (c for path, c in workspace.files.items() if path.endswith("/review.log"))
        commands = {to_text(name) for log in reviews for name in _REVIEWER.findall(log)}
        commands |= {e.agent for e in workspace.experiments}
        mask = credentials.Mask(commands, secrets)
        pairs = {c: mask.command(c) for c in commands} | dict.fromkeys(
            mask.secrets, credentials.MASK
        )
        spellings = {
            spell(old): spell(new)
            for old, new in pairs.items()
            for spell in (str, tables.plain, lambda words: json.dumps(words)[1:-1])
            if old != new
        }
        renamed = {
            path: f"{layout.PATTERNS}/{e.number:03}.md"
            for e in workspace.experiments
            for path in workspace.files
            if path.startswith(f"{layout.PATTERNS}/{e.number:03}-")
            and mask(e.note.idea) != e.note.idea
        }
        return cls(mask, spellings | renamed, renamed)

    def __call__(self, path: str, content: bytes) -> tuple[str, bytes]:
        words = to_text(content)
        if path.endswith((".log", ".md", ".json", ".jsonl", ".txt")):
            for old, new in self.spellings.items():
                words = words.replace(old, new)
            words = self.mask(words)
        else:
            words = self.mask.code(words)
        return self.renamed.get(path, path), from_text(words)


def _require_same_outcomes(workspace: Workspace, ledger: Ledger) -> None:
    def outcomes(record: WorkspaceRecord) -> list[object]:
        return [(e.outcome, e.ms, e.verdict and e.verdict.status) for e in record.experiments]

    try:
        sound = outcomes(WorkspaceRecord(workspace.root, ledger.files)) == outcomes(workspace)
    except (KeyError, ValueError, TypeError, SyntaxError):
        sound = False
    if not sound:
        raise WorkspaceError(
            "That secret is also one of the record's own words or figures. Nothing was changed."
        )
