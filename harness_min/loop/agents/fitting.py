"""Which skills fit a problem, for a model that cannot open them itself."""

import ast
import re

from harness_min import skills
from harness_min.skills import Skill

# What any kernel can use, the most widely useful first.
_GENERAL = ("tier3-compute-fusion", "tier2-memory-access", "tier1-block-tiling")


def skills_for(problem: str, source: bytes) -> list[Skill]:
    """The skills whose `signs` the problem shows, those with more of them first; then the rest."""
    names = {_bare(name) for name in (problem, *re.split(r"[\W_]+", problem))}
    for node in ast.walk(ast.parse(source)):
        words = [getattr(node, field, None) for field in ("id", "attr", "name", "arg")]
        names |= {_bare(word) for word in words if isinstance(word, str)}
        names |= {"matmul"} if isinstance(node, ast.MatMult) else set()

    def signs(skill: Skill) -> int:
        return len(names & set(map(_bare, skill.metadata.get("signs", "").split())))

    fitting = sorted(filter(signs, skills.shipped()), key=signs, reverse=True)
    return [*fitting, *map(skills.load, _GENERAL)]


def _bare(name: str) -> str:
    """LayerNorm and layer_norm are one sign."""
    return name.replace("_", "").lower()
