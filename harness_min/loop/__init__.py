"""A workspace for one operator, and a loop in which agents propose and only the judge promotes.

    from harness_min import loop

    loop.init("ce", "cross_entropy")
    print(loop.optimize("ce", "replay"))

Importing this does not import torch.
"""

from harness_min.loop.agents.model import Model
from harness_min.loop.driver import Result, optimize
from harness_min.loop.judging import Judge
from harness_min.loop.logbook import log
from harness_min.loop.promotion import compare
from harness_min.loop.report.page import report
from harness_min.loop.scaffold import init
from harness_min.loop.stopping import STOPS
from harness_min.loop.store.experiment import OUTCOMES, Experiment
from harness_min.loop.store.layout import WorkspaceError
from harness_min.loop.store.patterns import Pattern, read_patterns
from harness_min.loop.store.record import WorkspaceRecord
from harness_min.loop.store.workspace import Workspace
from harness_min.loop.upkeep import redact, repair

__all__ = [
    "OUTCOMES",
    "STOPS",
    "Experiment",
    "Judge",
    "Model",
    "Pattern",
    "Result",
    "Workspace",
    "WorkspaceError",
    "WorkspaceRecord",
    "compare",
    "init",
    "log",
    "optimize",
    "read_patterns",
    "redact",
    "repair",
    "report",
]
