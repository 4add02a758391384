"""From an attempt to a recorded experiment: verify, measure, review, decide, log."""

import datetime
import time
from collections.abc import Sequence

from harness_min.loop import carryover, promotion, text
from harness_min.loop.agents import base
from harness_min.loop.agents.reviewer import Reviewer
from harness_min.loop.judging import Judge
from harness_min.loop.report import page
from harness_min.loop.store import entries, layout, patterns, solution
from harness_min.loop.store.experiment import USER, Attempt, Experiment
from harness_min.loop.store.journal import Swap
from harness_min.loop.store.layout import Folder, WorkspaceError
from harness_min.loop.store.solution import same_code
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
    say: text.Say | None = None,
) -> Experiment:
    """Judge solution/model_new.py against the best so far, and record it as the next experiment.

    restore  if it is not promoted, put the best back in solution/
    dry_run  record and change nothing; this also works while a loop is running
    say      is told of each file that is moved or replaced; by default, stderr is

    If you have edited the problem or a record, the outcome is `tampered` and nothing is recorded.
    """
    workspace, judge = Workspace(folder, say), judge or Judge()
    if not workspace.candidate.is_file():
        raise WorkspaceError(f"There is no {workspace.candidate} to judge.")
    judge.gpu()
    said = workspace.mask.within(
        [idea, prediction, lesson, [tags] if isinstance(tags, str) else list(tags)]
    )
    attempt = Attempt(note=base.note(*said), candidate=workspace.snapshot())
    if dry_run:
        return _try(workspace, attempt, judge)
    with workspace.locked():
        workspace.take_stock()
        if workspace.pending and not workspace.conflicts():
            interrupt(workspace, workspace.pending, undo=False)
            workspace.take_stock()
        if workspace.conflicts():
            return _try(workspace, attempt, judge)
        warn_of_credentials(workspace)
        workspace.save(attempt)  # the candidate's code could forge the record, and kill us
        experiment = settle(workspace, attempt, judge)
        if restore and not experiment.promoted:
            workspace.restore(attempt.candidate)
        return experiment


def interrupt(workspace: Workspace, attempt: Attempt, undo: bool = True) -> Experiment | None:
    """Close a round that was cut short, keeping whatever its agent had written."""
    if attempt.candidate is None:
        attempt.candidate = workspace.snapshot()
    # A user's own attempt needs no keeping while it is still there to edit.
    safe = workspace.snapshot() if attempt.agent == USER else _base(workspace, attempt)
    attempt.candidate = attempt.candidate or safe
    if attempt.candidate == safe and not (
        attempt.failure or attempt.usage or workspace.tampering()
    ):
        workspace.abandon()
        return None
    attempt.failure = attempt.failure or ("interrupted", "The round was cut short, and not judged.")
    return settle(workspace, attempt, None, undo=undo)


def settle(
    workspace: Workspace,
    attempt: Attempt,
    judge: Judge | None,
    reviewer: Reviewer | None = None,
    undo: bool = True,
) -> Experiment:
    """Decide on an attempt, record it, and undo a round that is not kept. Needs the lock."""
    started, e, logs = time.monotonic(), _draft(workspace, attempt), dict(attempt.logs)
    change = text.diff(workspace.best_candidate, e.candidate)
    if not _refuse_tampering(workspace, e):
        if attempt.failure:
            e.outcome, e.reason = attempt.failure
        else:
            assert judge
            if not (e.round and _refuse_old_code(workspace, e, _base(workspace, attempt))):
                logs["profile.txt"] = _judge(workspace, e, judge)
            if reviewer and (e.verdict or (e.note.done and workspace.best)):
                if not workspace.tampering():
                    profile = logs.get("profile.txt", "")
                    logs["review.log"] = reviewer.review(workspace, e, change, profile)
            _refuse_tampering(workspace, e)  # the candidate and the reviewer have run since
    e.reason = workspace.mask(text.clean(e.reason))
    e.seconds = round(attempt.seconds + time.monotonic() - started, 3)
    change, swap = workspace.mask.code(change), None
    if e.round and undo:
        kept = e.candidate if e.promoted or carryover.is_step(e) else _base(workspace, attempt)
        why = (
            f"what the round began with. Its own code is kept in {layout.experiment(e.number, '')}"
        )
        swap = Swap(e.candidate, kept, why)
    learned = patterns.files(e, workspace.settings.problem, change)
    workspace.append(entries.files(e, change, logs, workspace.frozen()) | learned, swap)
    page.write(workspace)
    return workspace.experiments[-1]


def describe_conflicts(workspace: Workspace) -> str:
    return (
        f"These no longer match the record: {text.listed(workspace.conflicts())}. Nothing was "
        "recorded or changed. `harness-min repair` puts them back, and keeps your versions in a "
        "folder named undone-*. To take a secret out of the record, run `harness-min redact`. To "
        "change the problem, make a new workspace with `harness-min init --start`."
    )


def warn_of_credentials(workspace: Workspace) -> None:
    """An older harness stored them, or this one did before it could know them for what they are."""
    record = text.clean(b"\n".join(layout.below(workspace.files, "experiments").values()))
    if workspace.mask.code(record) != record:
        workspace.say("The record holds a credential. `harness-min redact` takes it out.")


def _try(workspace: Workspace, attempt: Attempt, judge: Judge) -> Experiment:
    """Decide on an attempt without recording it."""
    e = _draft(workspace, attempt)
    if workspace.conflicts():
        e.outcome, e.reason = "tampered", describe_conflicts(workspace)
    elif not _refuse_tampering(workspace, e, "That will be undone, and costs the round."):
        _judge(workspace, e, judge)
    if e.verdict is not None:
        unrecorded = e.verdict.repeat.replace(layout.experiment(e.number), layout.CANDIDATE)
        e.verdict.repeat = workspace.located(unrecorded)
    return e


def _base(workspace: Workspace, attempt: Attempt) -> layout.Files:
    return attempt.base or workspace.best_candidate


def _draft(workspace: Workspace, attempt: Attempt) -> Experiment:
    siblings = dict(attempt.candidate or {})
    return Experiment(
        len(workspace.experiments) + 1,
        datetime.datetime.now().astimezone().isoformat(timespec="seconds"),
        attempt.agent,
        attempt.round,
        attempt.run,
        attempt.note,
        siblings.pop(layout.MAIN),
        parent=workspace.best.number if workspace.best else None,
        siblings=siblings,
        usage=attempt.usage,
        recorded=attempt.recorded,
    )


def _refuse_tampering(
    workspace: Workspace,
    e: Experiment,
    sequel: str = "That was undone; any new content is kept in a folder named undone-*.",
) -> bool:
    if changed := workspace.tampering():
        e.undone = [workspace.mask(text.line(path)) for path in changed[:100]]
        e.outcome = "tampered"
        e.reason = f"Protected files were changed: {text.listed(changed)}. {sequel}"
        e.gain, e.noise, e.demoted = None, None, []
    return bool(changed)


def _refuse_old_code(workspace: Workspace, e: Experiment, given: layout.Files) -> bool:
    """A race that failed once must not be tried until it passes, nor a veto until it is missed."""
    if same_code(e.candidate, given) or same_code(e.candidate, workspace.best_candidate):
        e.outcome, e.reason = "unchanged", f"The code in {layout.SOLUTION}/ did not change."
        return True
    fallen = {number for old in workspace.experiments for number in old.demoted}
    for old in workspace.experiments:
        if promotion.wrong(old.verdict) or old.outcome == "vetoed" or old.number in fallen:
            if same_code(e.candidate, old.candidate):
                e.outcome = "repeat"
                e.reason = f"This is the code of experiment {old.number}, which was refused."
                e.reason += f"\n{old.reason}" * (not old.promoted)
                return True
    return False


def _judge(workspace: Workspace, e: Experiment, judge: Judge) -> str:
    """Fill in the verdict and the outcome, and return the profile.

    The best so far is verified again, on new inputs. If it fails, and fails alone too, it was wrong
    all along: it is demoted, and the one before it is the one to beat.
    """
    notes, timed = "", workspace.best_timing() is not None
    for best in [*workspace.bests(), None]:
        itself = best is not None and same_code(e.candidate, best.candidate)
        rival = None if itself else best
        verdict, profile = judge.evaluate(workspace, e.number, e.source, rival, None, e.siblings)
        alone = verdict
        if best and verdict.reason == "rival_failed":
            alone, _ = judge.evaluate(
                workspace, best.number, best.source, None, verdict.seed, best.siblings
            )
        if best and (itself or alone is not verdict) and promotion.wrong(alone):
            e.demoted.append(best.number)
            notes += f"\nExperiment {best.number} now fails ({alone.reason}), and is demoted."
            if not itself:
                continue
        promotion.decide(e, verdict, best, workspace.settings.climb, timed)
        break
    if left_out := workspace.left_out():
        notes += (
            f"\nNeither judged nor recorded, since a candidate has at most {solution.MOST_FILES} "
            f"files and {solution.MOST_BYTES >> 20} MiB: {text.listed(left_out)}."
        )
    e.reason += notes
    return f"{profile or 'Nothing was profiled: that takes a right kernel and a GPU.'}\n"
