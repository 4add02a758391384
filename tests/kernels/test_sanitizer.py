"""Every CUDA rung is clean under compute-sanitizer."""

import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness_min import kernels

SCRIPT = Path(__file__).with_name("launch_all.py")
TOOLS = ["memcheck", "racecheck"]


@pytest.mark.gpu
def test_the_planted_bug_is_the_sanitizers_only_finding():
    path = os.pathsep.join([os.environ["PATH"], "/usr/local/cuda/bin"])
    sanitizer = shutil.which("compute-sanitizer", path=path) or pytest.skip("no compute-sanitizer")
    search = os.pathsep.join([str(kernels.ROOT.parents[1]), *filter(None, sys.path)])
    env = os.environ | {"PYTHONPATH": search}

    def run(tool):
        flags = ["--tool", tool, "--report-api-errors", "no", "--show-backtrace", "no"]
        command = [sanitizer, *flags, sys.executable, SCRIPT]
        done = subprocess.run(command, capture_output=True, text=True, env=env, timeout=600)
        return f"{tool}:\n{done.stdout}{done.stderr}"

    with ThreadPoolExecutor(len(TOOLS)) as pool:
        logs = list(pool.map(run, TOOLS))
    print(*logs, sep="\n")
    for log in logs:
        assert all(f"done {rung}" in log for rung in kernels.ROOT.glob("*/cuda_*.py"))
        assert re.findall(r"SUMMARY: (\d+) ", log) == ["1"]
        assert re.search(r"=====.*\bplanted\(", log)
