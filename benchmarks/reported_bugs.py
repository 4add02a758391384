"""The judge's verdicts on bugs rebuilt from public reports, and on each one mended.

python -m benchmarks.reported_bugs [--device cpu]

Each folder of reported/ has a problem with no declarations, and a model-written kernel that names
its report. They were written after the judge, and the published result is their first run.
Once the judge has learned from them, another run is no longer a held-out test.
"""

import argparse
import re
import tempfile
from pathlib import Path
from typing import Any

from benchmarks import results
from harness_min import check
from harness_min.backends import devices

ROOT = Path(__file__).with_name("reported")


def judge(folder: Path, device: str) -> dict[str, Any]:
    source = (folder / "kernel.py").read_text(encoding="utf-8")
    about, _, report = source.split('"""')[1].strip().splitlines()
    with tempfile.TemporaryDirectory() as stage:
        twin = Path(stage, "mended.py")
        twin.write_text(re.sub(r"(?m)^(MENDED = .*)False", r"\1True", source), encoding="utf-8")
        bug, mended = (
            check(folder / "model.py", file, device=device) for file in (folder / "kernel.py", twin)
        )
    print(f"{folder.name:26} {bug.reason:24} mended: {mended.reason}", flush=True)
    if not mended.passed:
        print(mended)
    return {
        "name": folder.name,
        "about": about,
        "report": report,
        "reason": bug.reason,
        "caught": bug.status == "fail",
        "mended_passes": mended.passed,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    device = devices.choose(parser.parse_args().device)
    rows = [judge(file.parent, str(device)) for file in sorted(ROOT.glob("*/kernel.py"))]
    totals = {key: sum(row[key] for row in rows) for key in ("caught", "mended_passes")}
    print(f"Of {len(rows)}: {totals}")
    results.save("reported_bugs", device, totals | {"bugs": rows})


if __name__ == "__main__":
    main()
