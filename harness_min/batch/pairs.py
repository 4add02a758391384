"""Which candidate answers which problem. No file is passed over in silence."""

import ast
import os
import re
import warnings
from dataclasses import dataclass, field
from pathlib import Path

from harness_min import companions
from harness_min.judge.verdict import Refusal

_KERNELBENCH_RUN = re.compile(r"level_(\d+)_problem_(\d+)_sample_\d+_kernel")
_SIGNS = (b"get_inputs", b"get_init_inputs", b"class Model")


@dataclass(frozen=True)
class Pair:
    name: str  # the problem's path within its folder
    problem: Path
    candidate: Path


@dataclass
class Pairing:
    pairs: list[Pair] = field(default_factory=list)
    without_candidate: list[str] = field(default_factory=list)
    helpers: list[str] = field(default_factory=list)  # among the problems, and taken for none
    unmatched: list[str] = field(default_factory=list)  # among the candidates, and used by none


def find_pairs(problems: Path, candidates: Path) -> Pairing:
    """Pair files of the same relative path, or by KernelBench's names for a run's kernels."""
    for folder in (problems, candidates):
        if not folder.is_dir():
            raise Refusal("usage", f"{folder} is not a folder. Give two files, or two folders.")
    scripts, offered = _scripts(problems, candidates), _scripts(candidates, problems)
    answers: dict[object, list[Path]] = {}
    for file in offered:
        answers.setdefault(file.relative_to(candidates).with_suffix(""), []).append(file)
        if named := _KERNELBENCH_RUN.fullmatch(file.stem):
            answers.setdefault((f"level{named[1]}", named[2]), []).append(file)

    found, imported = Pairing(), {used for file in scripts for used in companions.find(file)}
    for problem in scripts:
        name = problem.relative_to(problems)
        sample = problem.resolve().parent.name, problem.stem.split("_")[0]
        own = [*answers.get(name.with_suffix(""), []), *answers.get(sample, [])]
        if not _is_problem(problem, bool(own), problem in imported):
            found.helpers.append(name.as_posix())
        elif own:
            found.pairs += [Pair(name.as_posix(), problem, candidate) for candidate in own]
        else:
            found.without_candidate.append(name.as_posix())
    if not found.pairs:
        raise Refusal(
            "usage",
            f"No problem in {problems} has a candidate in {candidates}. A candidate has its "
            "problem's file name, or is named like level_1_problem_23_sample_0_kernel.py.",
        )
    used = {pair.candidate for pair in found.pairs}
    used |= {file for candidate in used for file in companions.find(candidate)}
    found.unmatched = [f.relative_to(candidates).as_posix() for f in offered if f not in used]
    return found


def _scripts(folder: Path, other: Path) -> list[Path]:
    """The Python files below a folder, links followed, but not those of the other folder."""

    def refuse(error: OSError) -> None:
        raise Refusal("usage", f"Cannot read {error.filename}: {error.strerror}.")

    files = []
    for here, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        above = {Path(here).resolve(), *Path(here).resolve().parents, other.resolve()}
        folders[:] = [f for f in folders if f[0] != "." and Path(here, f).resolve() not in above]
        files += [Path(here, n) for n in names if n[0] != "." and n.lower().endswith(".py")]
    return sorted(file for file in files if file.name != "__init__.py")


def _is_problem(file: Path, answered: bool, imported: bool) -> bool:
    """A file that cannot be read counts as one, so that the score is not the better for it."""
    try:
        content = file.read_bytes()
        with warnings.catch_warnings(action="ignore"):
            ast.parse(content)
    except (OSError, SyntaxError, ValueError):
        return True
    if imported:  # a helper, unless it is a whole problem too
        return all(sign in content for sign in _SIGNS)
    return answered or any(sign in content for sign in (*_SIGNS, b"import *"))
