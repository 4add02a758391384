"""From an attempt to a recorded experiment: verify, measure, review, decide, log."""

import datetime
import time
from collections.abc import Sequence

from harness_min.judge.verdict import Verdict
from harness_min.loop import promotion, text
from harness_min.loop.agents import base
from harness_min.loop.agents.reviewer import Reviewer
from harness_min.loop.judging import Judge
from harness_min.loop.report import page
from harness_min.loop.store import layout, patterns, records
from harness_min.loop.store.experiment import USER, Attempt, Experiment
from harness_min.loop.store.layout import Folder, WorkspaceError
from harness_min.loop.store.ledger import from_text, to_text
from harness_min.loop.store.workspace import Workspace


def log(
    folder: Folder = ".",
    *,
    idea: str = "",
    prediction: str = "",
    lesson: str = "",
    tags: Sequence[str] = (),
    restore: bool = False,
    dry_run: bool = False,
    judge: Judge | None = None,
) -> Experiment:
    """Judge solution/model_new.py against the best so far, and record it as the next experiment.

    restore  if it is not promoted, put the best back in that file
    dry_run  record and change nothing; this also works while a loop is running
    """
    workspace, judge = Workspace(folder), judge or Judge()
    if not workspace.candidate.is_file():
        raise WorkspaceError(f"There is no {workspace.candidate} to judge.")
    judge.gpu()
    note = base.note(idea, prediction, lesson, [tags] if isinstance(tags, str) else list(tags))
    attempt = Attempt(note=note, source=to_text(workspace.read_candidate()))
    if dry_run:
        experiment = _draft(workspace, attempt)
        if not _refuse_tampering(workspace, experiment, "This is what `log` would undo."):
            _judge(workspace, experiment, judge)
        return experiment
    with workspace.locked():
        if workspace.pending:
            interrupt(workspace, workspace.pending)
        workspace.save(attempt)  # the candidate's code could forge the record, and kill us
        experiment = settle(workspace, attempt, judge)
        if restore:
            workspace.restore()
        return experiment


def interrupt(workspace: Workspace, attempt: Attempt) -> Experiment | None:
    """Close a round that was cut short, keeping whatever its agent had written."""
    if attempt.source is None:
        attempt.source = to_text(workspace.read_candidate())
    # A user's own attempt needs no keeping while it is still in the file to edit.
    safe = workspace.read_candidate() if attempt.agent == USER else workspace.best_source
    if from_text(attempt.source) == safe and not attempt.failure and not workspace.changes():
        workspace.abandon()
        return None
    attempt.failure = attempt.failure or ("interrupted", "The round was cut short, and not judged.")
    return settle(workspace, attempt, None)


def settle(
    workspace: Workspace, attempt: Attempt, judge: Judge | None, reviewer: Reviewer | None = None
) -> Experiment:
    """Decide on an attempt and record it. The caller holds the lock."""
    started, e, logs = time.monotonic(), _draft(workspace, attempt), dict(attempt.logs)
    change = text.diff(workspace.best_source, e.source)
    if not _refuse_tampering(workspace, e):
        if attempt.failure:
            e.outcome, e.reason = attempt.failure
        else:
            assert judge
            if not (e.round and _refuse_old_code(workspace, e)):
                logs["profile.txt"] = _judge(workspace, e, judge)
            if reviewer and (e.verdict or (e.note.done and workspace.best)):
                if not workspace.changes():
                    profile = logs.get("profile.txt", "")
                    logs["review.log"] = reviewer.review(workspace, e, change, profile)
            _refuse_tampering(workspace, e)  # the candidate and the reviewer have run since
    e.reason = text.clean(e.reason)
    e.seconds = round(attempt.seconds + time.monotonic() - started, 3)
    learned = patterns.files(e, workspace.settings.problem, change)
    workspace.append(records.files(e, change, logs) | learned)
    page.write(workspace)
    return workspace.experiments[-1]


def _draft(workspace: Workspace, attempt: Attempt) -> Experiment:
    return Experiment(
        len(workspace.experiments) + 1,
        datetime.datetime.now().astimezone().isoformat(timespec="seconds"),
        attempt.agent,
        attempt.round,
        attempt.run,
        attempt.note,
        from_text(attempt.source or ""),
        parent=workspace.best.number if workspace.best else None,
    )


def _refuse_tampering(
    workspace: Workspace,
    e: Experiment,
    sequel: str = "That was undone; any new content is kept in a folder named undone-*.",
) -> bool:
    if changed := workspace.changes():
        e.undone = [text.line(path) for path in changed[:100]]
        listed = ", ".join(e.undone[:8]) + f" and {len(changed) - 8} more" * (len(changed) > 8)
        e.outcome, e.reason = "tampered", f"Protected files were changed: {listed}. {sequel}"
        e.gain, e.noise, e.demoted = None, None, []
    return bool(changed)


def _refuse_old_code(workspace: Workspace, e: Experiment) -> bool:
    """A race that failed once must not be tried until it passes, nor a veto until it is missed."""
    if promotion.same_code(e.source, workspace.best_source):
        e.outcome, e.reason = "unchanged", f"The code in {layout.CANDIDATE} did not change."
        return True
    fallen = {number for old in workspace.experiments for number in old.demoted}
    for old in workspace.experiments:
        if _wrong(old.verdict) or old.outcome == "vetoed" or old.number in fallen:
            if promotion.same_code(e.source, old.source):
                e.outcome = "repeat"
                e.reason = f"This is the code of experiment {old.number}, which was refused."
                return True
    return False


def _judge(workspace: Workspace, e: Experiment, judge: Judge) -> str:
    """Fill in the verdict and the outcome, and return the profile.

    The best so far is verified again, on new inputs. If it fails, and fails alone too, it was wrong
    all along: it is demoted, and the one before it is the one to beat.
    """
    falls = ""
    for best in [*workspace.bests(), None]:
        itself = best is not None and promotion.same_code(e.source, best.source)
        verdict, profile = judge.evaluate(workspace, e.number, e.source, None if itself else best)
        alone = verdict
        if best and verdict.reason == "rival_failed":
            alone, _ = judge.evaluate(workspace, best.number, best.source, None, verdict.seed)
        if best and (itself or alone is not verdict) and _wrong(alone):
            e.demoted.append(best.number)
            falls += f"\nExperiment {best.number} now fails ({alone.reason}), and is demoted."
            if not itself:
                continue
        promotion.decide(e, verdict, best, workspace.settings.climb)
        break
    e.reason += falls
    return f"{profile or 'Nothing was profiled: that takes a right kernel and a GPU.'}\n"


def _wrong(verdict: Verdict | None) -> bool:
    """A timeout may be the limit's fault or the machine's, so it proves nothing about the code."""
    return verdict is not None and verdict.status == "fail" and verdict.reason != "timeout"
