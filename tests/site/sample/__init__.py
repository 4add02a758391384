"""A small checkout with the real theme and made-up contents, for states the real one is not in."""

import io
import json
import shutil
from pathlib import Path

import matplotlib
import nbformat
from matplotlib.figure import Figure
from nbformat.v4 import new_output

from docs.theme.recording import notebooks
from harness_min.course import plots
from harness_min.course.recorded import Recording
from harness_min.judge.verdict import Verdict

HERE = Path(__file__).parent
HOSTILE = "<img src=x onerror=alert(1)> *a* | [b](c.md) $d$ {{ 6 * 7 }}"
PRINTED = f"{HOSTILE}\n\n# no heading\n```\nk<<<1, 2>>>()"
EXERCISE = """
order = 1
level = "L3"
minutes = 25
needs = "cpu"
[en]
title = "Double it"
criteria = ["It returns `2 * x`."]
hints = ["First nudge.", "Second nudge.\\n\\n```python\\nx + x\\n```", "Third nudge."]
[zh]
title = "翻倍"
criteria = ["返回 `2 * x`。"]
hints = ["一", "二", "三"]
"""
COMMON = "".join(f"line_{n} = {n}\n" for n in range(20))
KERNELS = {
    "twice/model.py": '"""Twice a vector."""\n',
    "twice/cuda_2_plain.py": f'"""{HOSTILE}"""\n{COMMON}WIDTH = 1\n',
    "twice/cuda_10_wide.py": f'"""Wider."""\n{COMMON}WIDTH = 4\n',
    "twice/triton_1_block.py": '"""A block."""\n',
    "twice/auto.py": '"""Picks one."""\nfrom harness_min.kernels.shared import tiles\n',
    "shared/tiles.py": '"""Tiles."""\nSOURCE = \'#include "tiles.cuh"\'\n',
    "shared/tiles.cuh": "// A header.\n#pragma once\n",
}
TABLES = """# Tables

{{ table(result("rows"), {"name": "Kernel", "ms": ("Time", ".2f")}) }}

Old: {{ recorded("02_stale").roofs.copy }}, absent: {{ recorded("03_missing").roofs.copy }}.

Try `twice/auto.py`, twice/cuda_2_plain or `cuda_10_wide.py`, but not `twice/none.py`.
Or `load("twice/auto.py")`.

1. Run it:

    ```sh
    harness-min check twice twice/triton_1_block.py
    ```

## Reasons

{{ reasons() }}
"""


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, encoding="utf-8")


def create(root):
    theme = "docs/theme"
    skipped = shutil.ignore_patterns("*.py", "__pycache__", "figures", "widgets")
    shutil.copytree(notebooks.ROOT / theme, root / theme, ignore=skipped)
    (root / theme / "hook.py").symlink_to(notebooks.ROOT / theme / "hook.py")
    for config in ("mkdocs.yml", "mkdocs.zh.yml"):
        shutil.copy(notebooks.ROOT / config, root)
    index_widget = f"{theme}/widgets/exercise_filter.js"
    rows = [{"name": HOSTILE, "ms": 1.2345}, {"name": "untimed", "ms": None}]
    files = {
        f"{theme}/figures/box.svg": (HERE / "box.svg").read_text("utf-8"),
        index_widget: (notebooks.ROOT / index_widget).read_text("utf-8"),
        f"{theme}/widgets/echo.js": "labWidgets.echo = (element, options, lang) => "
        "{ element.textContent = `${lang} ${options.given.nested.text}`; };",
        "harness_min/data/results/rows.json": json.dumps(rows),
        **{f"harness_min/kernels/{name}": text for name, text in KERNELS.items()},
        "exercises/01_double/exercise.toml": EXERCISE,
        "exercises/01_double/starter.py": "def double(x):\n    ...  # TODO\n",
        "exercises/solutions/01_double/solution.py": "def double(x):\n    return x*2  # spoiler\n",
    }
    for lang in ("en", "zh"):
        files |= {
            f"docs/{lang}/index.md": f"# Home in {lang}\n",
            f"docs/{lang}/guide/tables.md": TABLES,
            f"exercises/01_double/task.{lang}.md": "Write `double`.\n",
            f"exercises/solutions/01_double/explained.{lang}.md": "Adding twice doubles.\n",
        }
        for page in ("reference", "install", "cuda", "results"):
            files[f"docs/{lang}/guide/{page}.md"] = f"# {page.title()}\n"
    source = (HERE / "chapter.txt").read_text("utf-8")
    for name in ("01_fresh", "02_stale", "03_missing"):
        files[f"notebooks/{name}.py"] = source.replace("NAME", name[3:])
    write(root, files)

    _record(root / "notebooks/01_fresh.py")
    _record(stale := root / "notebooks/02_stale.py")
    edited = stale.read_text("utf-8").replace('print("plots")', 'print("new")\n\n# %%\nprint(2)')
    stale.write_text(edited.replace("{{ gpu }}", "{{ added.later * 2 }}"), "utf-8")
    return root


def _record(chapter):
    values = {"roofs": {"copy": 1234.5}, "hostile": HOSTILE}
    recording = Recording("Made-up GPU", "2000-01-02", {"torch": "1.2", "hip": None}, values)
    cells = notebooks.code_cells(notebooks.read(chapter))
    verdict = Verdict("check", "wrong_values", HOSTILE, candidate="kernel.py")
    cells[0].outputs = [new_output("stream", text="Writing kernel.py\n")]
    cells[1].outputs = [
        new_output("stream", text=f"\x1b[31m{PRINTED}\n" + "wide " * 99 + "\n." * 99)
    ]
    cells[2].outputs = [new_output("display_data", {"image/svg+xml": _plot()}) for _ in range(2)]
    cells[3].outputs = [new_output("display_data", {"text/html": verdict._repr_html_()})]
    lab = {"code_sha256": notebooks.code_hash(chapter)}
    for file in (notebooks.outputs_path(chapter), notebooks.values_path(chapter)):
        file.parent.mkdir(parents=True, exist_ok=True)
    recording.save(notebooks.values_path(chapter))
    notebook = nbformat.v4.new_notebook(cells=cells, metadata={"lab": lab})
    nbformat.write(notebook, notebooks.outputs_path(chapter))


def _plot():
    with matplotlib.rc_context(), io.StringIO() as file:
        plots.use_style()
        figure = Figure()
        figure.subplots().plot([1, 2])[0].axes.set_title("A line")
        figure.savefig(file, format="svg")
        return file.getvalue()
