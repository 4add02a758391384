"""Hardware counters from Nsight Compute. The GPU's clocks are left alone."""

import contextlib
import csv
import pickle
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from harness_min import credentials
from harness_min.backends.trace import short_name
from harness_min.isolation import children
from harness_min.isolation.supervisor import Child

# our name -> Nsight Compute's metric
COUNTERS = {
    "duration_ns": "gpu__time_duration.sum",
    "dram_pct": "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed",
    "l2_pct": "lts__throughput.avg.pct_of_peak_sustained_elapsed",
    "l1_pct": "l1tex__throughput.avg.pct_of_peak_sustained_elapsed",
    "sm_pct": "sm__throughput.avg.pct_of_peak_sustained_elapsed",
    "tensor_pct": "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_elapsed",
    "clock_hz": "sm__cycles_elapsed.avg.per_second",
    "occupancy_pct": "sm__warps_active.avg.pct_of_peak_sustained_active",
    "dram_bytes_read": "dram__bytes_read.sum",
    "dram_bytes_written": "dram__bytes_write.sum",
    "load_requests": "l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum",
    "load_sectors": "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum",
    "load_efficiency_pct": "smsp__sass_average_data_bytes_per_sector_mem_global_op_ld.pct",
    "store_requests": "l1tex__t_requests_pipe_lsu_mem_global_op_st.sum",
    "store_sectors": "l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum",
    "store_efficiency_pct": "smsp__sass_average_data_bytes_per_sector_mem_global_op_st.pct",
    "shared_wavefronts": "l1tex__data_pipe_lsu_wavefronts_mem_shared.sum",
    "bank_conflicts": "l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum",
    "local_load_sectors": "l1tex__t_sectors_pipe_lsu_mem_local_op_ld.sum",
    "local_store_sectors": "l1tex__t_sectors_pipe_lsu_mem_local_op_st.sum",
    "blocks": "launch__grid_size",
    "waves": "launch__waves_per_multiprocessor",
}
# Some Blackwell cards know these by other names. Both are asked for, and a GPU answers to one.
_OTHER_NAMES = {
    "dram_bytes_read": "dram__bytes_op_read.sum",
    "dram_bytes_written": "dram__bytes_op_write.sum",
}
_METRICS = [*COUNTERS.items(), *_OTHER_NAMES.items()]
_MOST_LAUNCHES = 32


class NoCounters(Exception):
    """Says why counters could not be read, and what to do about it."""


def collect(job: Mapping[str, Any], timeout: float) -> dict[str, dict[str, float]]:
    """Run `job` (see target.py) under ncu. Return the counters of each kernel's longest launch."""
    program = shutil.which("ncu") or shutil.which("ncu", path="/usr/local/cuda/bin")
    if not program:
        raise NoCounters("Nsight Compute (ncu) is not installed. It comes with the CUDA toolkit.")
    with tempfile.TemporaryDirectory() as folder:
        report, log, order = (Path(folder, name) for name in ("report.csv", "log", "job"))
        order.write_bytes(pickle.dumps(dict(job)))
        command = [program, "--clock-control", "none", "--profile-from-start", "off"]
        command += [
            "--launch-count",
            str(_MOST_LAUNCHES),
            "--metrics",
            ",".join(metric for _, metric in _METRICS),
        ]
        command += ["--csv", "--page", "raw", "--print-units", "base", "--log-file", str(report)]
        command += children.command("harness_min.profile.target", str(order))
        environment = credentials.withheld(children.environment(LC_ALL="C"))
        with log.open("wb") as output:
            child = Child.command(command, environment, folder, stdout=output, stderr=output)
        with contextlib.closing(child):
            if child.wait(timeout) is None:
                raise NoCounters(f"Nsight Compute did not finish within {timeout:g} s.")
        text = report.read_text(errors="replace") if report.is_file() else ""
        return parse(text + log.read_text(errors="replace")[-2000:])


def parse(text: str) -> dict[str, dict[str, float]]:
    if "ERR_NVGPUCTRPERM" in text:
        raise NoCounters(
            "This user may not read the GPU's counters (ERR_NVGPUCTRPERM). Run as root, or have "
            "the driver loaded with NVreg_RestrictProfilingToAdminUsers=0."
        )
    kernels: dict[str, dict[str, float]] = {}
    for row in csv.DictReader(line for line in text.splitlines() if line.startswith('"')):
        if not row.get("Kernel Name"):
            continue  # the row of units
        counters = {}
        for name, metric in _METRICS:
            with contextlib.suppress(ValueError):  # "n/a" where this GPU lacks the counter
                counters[name] = float((row.get(metric) or "").replace(",", ""))
        name = short_name(row["Kernel Name"])
        kernels[name] = max(counters, kernels.get(name, {}), key=lambda c: c.get("duration_ns", 0))
    if not kernels:
        raise NoCounters(f"Nsight Compute gave no counters. It said:\n{text.strip()[-600:]}")
    return kernels
