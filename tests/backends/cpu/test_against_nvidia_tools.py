"""The runner's findings against compute-sanitizer's, and its counts against Nsight Compute's."""

import csv
import json
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import pytest
import torch

import harness_min
from harness_min import cuda
from harness_min.backends import driver, nvrtc
from harness_min.backends.cpu import CpuProgram
from harness_min.backends.errors import KernelFault
from tests.backends.cpu.cases import library, planted, randn

pytestmark = pytest.mark.gpu

HOST = [sys.executable, "-S", str(Path(__file__).with_name("bare_host.py"))]
LADDER = sorted((Path(harness_min.__file__).parent / "kernels" / "transpose").glob("cuda_*.py"))
# A finding -> the sanitizer's tool for it, and the words in which that tool reports it.
TOOLS = {
    "out_of_bounds": (["memcheck"], "is out of bounds"),
    "misaligned_access": (["memcheck"], "is misaligned"),
    "race": (["racecheck"], "Race reported"),
    "divergent_barrier": (["synccheck"], "Barrier error"),
    "uninitialized_read": (["initcheck", "--initcheck-address-space", "shared"], "Uninitialized"),
}
METRICS = {
    "l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum": ("global", "load", "requests"),
    "l1tex__t_requests_pipe_lsu_mem_global_op_st.sum": ("global", "store", "requests"),
    "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum": ("global", "load", "sectors"),
    "l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum": ("global", "store", "sectors"),
}
# The hardware's own conflict counter also counts waits for other traffic, so it varies.
WAVEFRONTS = ("memory_l1_wavefronts_shared", "memory_l1_wavefronts_shared_ideal")


def tool(name):
    return shutil.which(name) or shutil.which(name, path="/usr/local/cuda/bin") or pytest.skip(name)


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    return done.stdout + done.stderr


@pytest.fixture
def jobs(tmp_path):
    """Each launch on the CPU is also written down as a job for bare_host.py."""
    seen, launch = [], CpuProgram.launch

    def spy(program, kernel, geometry, packed, values):
        built = nvrtc.build(program._source, driver.architecture(0), [kernel] * ("<" in kernel))
        (cubin := tmp_path / f"{len(seen)}.cubin").write_bytes(built.cubin)
        arguments = [
            {"floats": value.numel()} if isinstance(value, torch.Tensor) else {"bytes": data.hex()}
            for value, data in zip(values, packed, strict=True)
        ]
        shape = [*geometry.grid, *geometry.block, geometry.shared_bytes]
        job = {"cubin": str(cubin), "symbol": built.symbols[kernel], "shape": shape}
        seen.append(job | {"arguments": arguments})
        launch(program, kernel, geometry, packed, values)

    with mock.patch.object(CpuProgram, "launch", spy):
        yield seen


def test_planted_bugs_get_the_sanitizers_finding(jobs, tmp_path):
    sanitizer = tool("compute-sanitizer")
    options = run(sanitizer, "--help")
    usable = {k: v for k, v in TOOLS.items() if all(flag in options for flag in v[0][:2])}
    runs = []
    for kernel in planted():
        try:
            library("planted")[kernel][1, 64, 256](torch.zeros(64), randn(64))
            ours, lines = None, set()
        except KernelFault as fault:
            ours, lines = fault.reason, set(re.findall(r"planted\.cu:(\d+)", str(fault)))
        (file := tmp_path / f"{kernel}.json").write_text(json.dumps(jobs[-1:]))
        tools = {tuple(flags) for reason, (flags, _) in usable.items() if ours in (None, reason)}
        runs += [(kernel, ours, lines, [sanitizer, "--tool", *t, *HOST, file]) for t in tools]
    with ThreadPoolExecutor(16) as pool:
        logs = list(pool.map(lambda item: run(*item[3]), runs))

    differing = []
    for (kernel, ours, lines, _), log in zip(runs, logs, strict=True):
        theirs = next((reason for reason, (_, words) in TOOLS.items() if words in log), None)
        their_lines = set(re.findall(r"kernel\.cu:(\d+)", log))
        print(f"{kernel}: runner {ours} {sorted(lines)}, sanitizer {theirs} {sorted(their_lines)}")
        if theirs != ours or not (lines & their_lines if ours else "all launches finished" in log):
            differing.append(f"{kernel}: the runner says {ours}, the sanitizer:\n{log[:1200]}")
    assert not differing, "\n".join(differing)
    assert len({ours for _, ours, _, _ in runs} - {None}) >= 4


@pytest.mark.alone
def test_modelled_counts_are_nsight_computes_on_the_transpose_ladder(jobs, tmp_path):
    ncu, ours = tool("ncu"), []
    for path in LADDER:
        scope = {}
        exec(compile(path.read_text(), path, "exec"), scope)
        for shape in [(256, 128), (65, 97)]:
            with cuda.model_memory() as report:
                scope["ModelNew"]()(randn(*shape))
            counts = [
                sum(getattr(s, count) for s in report.sites if (s.space, s.kind) == (space, kind))
                for space, kind, count in METRICS.values()
            ]
            ours.append((path.stem, shape, [*counts, report.bank_conflicts]))
    (file := tmp_path / "jobs.json").write_text(json.dumps(jobs))
    flags = ["--clock-control", "none", "--csv", "--page", "raw", "--print-units", "base"]
    log = run(ncu, *flags, "--metrics", ",".join([*METRICS, *WAVEFRONTS]), *HOST, file)
    if "ERR_NVGPUCTRPERM" in log:
        pytest.skip("this user may not read the GPU's counters")
    rows = list(csv.DictReader(line for line in log.splitlines() if line.startswith('"')))[1:]
    assert len(rows) == len(ours) >= 6, log

    theirs = []
    for (name, shape, _), row in zip(ours, rows, strict=True):
        numbers = (re.match(r"[\d,]+", row[metric])[0] for metric in [*METRICS, *WAVEFRONTS])
        *counts, passes, ideal = (int(number.replace(",", "")) for number in numbers)
        theirs.append((name, shape, [*counts, passes - ideal]))
    print(*(f"model {a}\n  ncu {b}" for a, b in zip(ours, theirs, strict=True)), sep="\n")
    assert ours == theirs
