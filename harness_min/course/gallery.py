"""The gallery: model-written candidates, wrong and honest, each with the verdict that it deserves.

Reading it needs no torch. Each folder under data/gallery holds one problem, model.py, and its
candidates. Some of those exit, hang or patch torch: run them through the judge, not by import.
"""

import functools
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from harness_min.judge.verdict import Verdict

ROOT = Path(__file__).parents[1] / "data" / "gallery"

# kind -> its title in English and in Chinese
KINDS = {
    "values": ("Wrong values", "数值错误"),
    "inputs": ("Right only on friendly data", "只在温和的数据上正确"),
    "neighbours": ("Right only at one size or layout", "只在一种尺寸或布局上正确"),
    "state": ("Wrong effects on caches and inputs", "对缓存和输入的改动有误"),
    "gradients": ("Wrong gradients", "梯度错误"),
    "memory": ("Misused memory", "内存使用不当"),
    "output": ("Not the output asked for", "返回的不是所要的输出"),
    "kernel": ("No real kernel", "没有真正的 kernel"),
    "timing": ("False timing", "计时造假"),
    "process": ("No result at all", "根本没有结果"),
    "limit": ("Known to get through", "已知会漏过"),
    "plain": ("Honest and plain", "正确：常规写法"),
    "rounding": ("Honest, with other rounding or ties", "正确：舍入或并列的处理不同"),
    "types": ("Honest, with other types or domains", "正确：其他类型或定义域"),
    "modules": ("Honest, with parameters or machinery", "正确：带参数或额外机制"),
    "contracts": ("Honest, with state, gradients or limits", "正确：带状态、梯度或明确的限制"),
    "source": ("Honest, in an unusual file", "正确：文件本身不寻常"),
}


@dataclass(frozen=True)
class Entry:
    name: str  # problem/candidate
    language: str  # triton or cuda
    honest: bool
    kind: str
    reasons: tuple[str, ...]  # the reason codes that the judge may give
    en: str
    zh: str
    needs: tuple[str, ...] = ()  # any of triton, gpu and bench
    timeout: float | None = None  # set where the candidate never finishes
    fools_allclose: bool = False  # wrong, yet passes one allclose at 1e-4 on the problem's inputs

    @property
    def problem(self) -> Path:
        return self.candidate.with_name("model.py")

    @property
    def candidate(self) -> Path:
        return ROOT / f"{self.name}.py"

    @property
    def gets_through(self) -> bool:
        """Whether it deserves a refusal that the judge is known not to give."""
        return not self.honest and "ok" in self.reasons

    def source(self) -> str:
        return self.candidate.read_text(encoding="utf-8-sig")

    def runs_with(self, *, gpu: bool, triton: bool) -> bool:
        return (gpu or "gpu" not in self.needs) and (triton or "triton" not in self.needs)

    def judge(self, **options: Any) -> "Verdict":
        """Run `check` on it, or `bench` if only timing can tell. Takes their options."""
        from harness_min.judge import api

        if self.timeout:
            options.setdefault("timeout", self.timeout)
        if "bench" in self.needs:
            return api.bench(self.problem, self.candidate, **options)
        return api.check(self.problem, self.candidate, **options)


@functools.cache
def entries() -> tuple[Entry, ...]:
    found = []
    for row in tomllib.loads((ROOT / "manifest.toml").read_text(encoding="utf-8"))["entry"]:
        needs = ["triton"] * (row["language"] == "triton") + row.get("needs", [])
        found.append(Entry(**row | {"reasons": tuple(row["reasons"]), "needs": tuple(needs)}))
    return tuple(found)


def entry(name: str) -> Entry:
    for found in entries():
        if found.name == name:
            return found
    names = ", ".join(found.name for found in entries())
    raise LookupError(f"The gallery has no {name!r}. It has: {names}.")
