"""Decide whose fault an exception is, and give it a reason code."""

import torch

from harness_min import languages
from harness_min.judge.script import describe
from harness_min.judge.verdict import Refusal


def refusal_for(error: BaseException, device: torch.device) -> Refusal:
    if isinstance(error, Refusal):
        return error
    return Refusal(*languages.classify(error, device, describe))
