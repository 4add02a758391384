"""When should the loop end?"""

from typing import Any

GAIN = 1.05  # a smaller improvement than this could be noise


def stop(turns: list[dict[str, Any]], target: float, budget: int, patience: int) -> str | None:
    """Return "target", "budget" or "stalled" to end the run, or None for another turn.

    Each turn, oldest first, is like {"passed": True, "speedup": 1.3, "says_done": False}.
    """
    mark, idle = 0.0, 0  # the speed-up at the last progress, and the turns since then
    for turn in turns:
        if turn["passed"] and turn["speedup"] >= target:
            return "target"
        if turn["passed"] and turn["speedup"] >= GAIN * mark:
            mark, idle = turn["speedup"], 0
        else:
            idle += 1
    if len(turns) >= budget:
        return "budget"
    return "stalled" if idle >= patience else None
