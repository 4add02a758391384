"""What a check costs here, beside what it costs in another checkout.

python -m benchmarks.check_cost OTHER_CHECKOUT [--device cpu] [PROBLEM/CANDIDATE ...]

Both judge the same files, in turn, and every candidate must pass. "command" is one whole
`harness-min check` with empty compile caches. "again" is the quickest of three further checks in
one process, as in a loop or a batch, where nothing is left to import or compile.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks import results
from harness_min import kernels
from harness_min.backends import devices
from harness_min.course import gallery

HERE = Path(__file__).parents[1]
# Library problems declare several awkward shapes already. The gallery's declare one, or none.
CANDIDATES = [
    *("add/cuda_2_float4", "softmax/triton_2_online", "rmsnorm/cuda_2_vector"),
    *("rope/triton_2_token", "gemm/triton_1_tiled", "flash_attention/triton_1_online"),
    *("layernorm/plain", "matmul/ieee", "logsumexp/general"),
]
AGAIN = """
import json, sys
from harness_min import check
verdicts = [check(*sys.argv[1:3], device=sys.argv[3]) for _ in range(4)]
assert all(verdicts), verdicts
seconds = min(verdict.seconds for verdict in verdicts[1:])
print(json.dumps({"again_s": seconds, "trials": len(verdicts[0].trials)}))
"""


def find(name: str) -> Path:
    for root in (kernels.ROOT, gallery.ROOT):
        if (file := root / f"{name}.py").is_file():
            return file
    sys.exit(f"Neither the library nor the gallery has {name}.")


def cost(checkout: Path, candidate: Path, device: str) -> dict[str, Any]:
    files = [str(candidate.with_name("model.py")), str(candidate)]
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"PYTHONPATH": str(checkout), "HARNESS_MIN_PROGRESS": "0"}
        environment |= {"TRITON_CACHE_DIR": cache, "HARNESS_MIN_CACHE": cache}

        def run(*words: str) -> str:
            command = [sys.executable, *words]
            done = subprocess.run(
                command, env=environment, cwd=cache, capture_output=True, text=True
            )
            if done.returncode:
                sys.exit(
                    f"{candidate.name} does not pass in {checkout}:\n{done.stdout}{done.stderr}"
                )
            return done.stdout

        started = time.monotonic()
        run("-m", "harness_min", "check", *files, "--device", device)
        command_s = round(time.monotonic() - started, 2)
        return {"command_s": command_s, **json.loads(run("-c", AGAIN, *files, device))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="another checkout of this project")
    parser.add_argument("names", nargs="*", help="some candidates only; nothing is then saved")
    parser.add_argument("--device", default="auto")
    arguments = parser.parse_intermixed_args()
    if not (arguments.checkout / "harness_min" / "judge").is_dir():
        parser.error(f"{arguments.checkout} has no harness_min/judge")
    device = devices.choose(arguments.device)
    rows: list[dict[str, Any]] = []
    for name in arguments.names or CANDIDATES:
        theirs, ours = (
            cost(checkout.resolve(), find(name), str(device))
            for checkout in (arguments.checkout, HERE)
        )
        rows.append({"candidate": name, "ours": ours, "theirs": theirs})
        print(f"{name:32}", *(f"{key} {theirs[key]} -> {ours[key]}" for key in ours), flush=True)
    ratios = {
        key: statistics.geometric_mean(row["ours"][key] / row["theirs"][key] for row in rows)
        for key in ("command_s", "again_s")
    }
    print(*(f"{key}: {ratio:.2f} times the other's" for key, ratio in ratios.items()), sep="\n")
    if not arguments.names:
        results.save(f"check_cost_{device.type}", device, {"ratios": ratios, "candidates": rows})


if __name__ == "__main__":
    main()
