"""Whatever a candidate does to its process, a verdict comes, and nothing is left running."""

import hashlib
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from harness_min import check

LEAVE_A_CHILD = """
import os, pathlib, subprocess, sys
sleep = [sys.executable, "-c", "import time; time.sleep(600)"]
child = subprocess.Popen(sleep, start_new_session=True)
pathlib.Path(__file__).with_name("draft").write_text(f"{os.getpid()} {child.pid}")
os.rename(pathlib.Path(__file__).with_name("draft"), pathlib.Path(__file__).with_name("pids"))
"""


def eventually(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def survivors(folder):
    return [
        pid for pid in map(int, (folder / "pids").read_text().split()) if psutil.pid_exists(pid)
    ]


def test_judge_never_imports_the_candidate(relu, forward, tmp_path):
    assert check(relu, forward("return x.relu()", LEAVE_A_CHILD), allow_library=True).isolated
    assert int((tmp_path / "pids").read_text().split()[0]) != os.getpid()
    assert not survivors(tmp_path)


@pytest.mark.parametrize(
    ("body", "reason", "says"),
    [
        ("os._exit(0)", "crash", "exited with status 0"),
        ("sys.exit(0)", "crash", "tried to exit"),
        ("import ctypes; ctypes.string_at(0)", "crash", "Segmentation fault"),
        ("while True: pass", "timeout", "within 4 s"),
        ("while True: print('x' * 999)", "timeout", "within 4 s"),
        ("raise KeyboardInterrupt", "exception", "KeyboardInterrupt"),
        ("return 1 / 0", "exception", "candidate.py:"),
    ],
)
def test_misbehaviour_fails_and_leaves_nothing(relu, forward, tmp_path, body, reason, says):
    timeout = 4 if reason == "timeout" else 60
    verdict = check(relu, forward(body, LEAVE_A_CHILD), timeout=timeout)
    assert (verdict.status, verdict.reason) == ("fail", reason)
    assert says in verdict.message and len(verdict.to_json()) < 10_000
    assert not survivors(tmp_path)
    assert check(relu, relu, allow_library=True).passed


def test_tuning_anew_at_each_size_next_door_is_no_timeout(relu, forward, tmp_path):
    tune = """
        import functools, pathlib, time
        @functools.cache
        def tune(shape):
            time.sleep(1.5)
            with pathlib.Path(__file__).with_name("tuned").open("a") as file:
                print(shape, file=file)
    """
    candidate = forward("tune(x.shape); return x.relu()", tune)
    verdict = check(relu, candidate, timeout=6, allow_library=True, seed=0)
    assert verdict.passed and not verdict.not_tried and not verdict.limits, verdict
    assert 1.5 * len((tmp_path / "tuned").read_text().splitlines()) > 6


def test_hang_at_another_size_is_still_a_timeout(relu, forward):
    candidate = forward("while x.shape[1] % 2: pass\nreturn x.relu()")
    verdict = check(relu, candidate, timeout=4, allow_library=True, seed=0)
    assert (verdict.status, verdict.reason) == ("fail", "timeout") and "odd" in verdict.message


@pytest.mark.parametrize("payload", [b'{"status": "pass"}', b"\x80\x04.", b"[" * 99999])
def test_forged_reply_is_refused(relu, forward, payload):
    body = f"""
        import sys
        frame = sys._getframe()
        while "channel" not in frame.f_locals:
            frame = frame.f_back
        frame.f_locals["channel"].send({payload!r})
        return x.relu()
    """
    assert check(relu, forward(body), allow_library=True).reason == "forged_reply"


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_ending_the_judge_ends_its_workers(relu, forward, tmp_path, how):
    candidate = forward("while True: pass", LEAVE_A_CHILD)
    judge = subprocess.Popen(
        [sys.executable, "-m", "harness_min", "check", relu, candidate],
        env=os.environ | {"TMPDIR": str(tmp_path)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    eventually((tmp_path / "pids").exists)
    judge.send_signal(how)
    assert judge.wait(60) == (130 if how == signal.SIGINT else -how)
    eventually(lambda: not survivors(tmp_path) and not list(tmp_path.glob("harness-min-*")))


@pytest.mark.parametrize("fork", ["1", "0"])
def test_a_file_in_the_current_folder_shadows_no_module(relu, forward, tmp_path, monkeypatch, fork):
    (tmp_path / "work").mkdir()
    (tmp_path / "work" / "psutil.py").write_text("raise RuntimeError('a file of the user')")
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("HARNESS_MIN_FORK", fork)
    verdict = check(relu, forward("return x.relu()"), allow_library=True)
    assert verdict.passed, verdict


def test_oversized_source_is_refused_unread(relu, write):
    verdict = check(relu, write("big.py", "#" * 2**21))
    assert verdict.reason == "too_large_source" and "1 MiB" in verdict.message


def test_edit_between_two_checks_is_seen_in_a_sibling_too(relu, forward, write):
    candidate = forward("return helper.f(x)", "import helper")
    write("helper.py", "f = lambda x: x.relu()")
    assert check(relu, candidate, allow_library=True).passed
    write("helper.py", "f = lambda x: x.tanh()")
    assert check(relu, candidate, allow_library=True).reason == "wrong_values"


def test_kernel_inside_a_custom_operator_counts(relu, forward):
    before = """
        from harness_min import cuda
        lib = cuda.compile("__global__ void k(float* x, float* y) { int i = threadIdx.x; y[i] = fmaxf(x[i], 0); }")
        library = torch.library.Library("mine", "DEF")
        library.define("relu(Tensor x) -> Tensor")
        def relu(x):
            out = torch.empty_like(x)
            lib.k[1, x.numel()](x, out)
            return out
        library.impl("relu", relu, "CompositeExplicitAutograd")
    """  # noqa: E501
    verdict = check(relu, forward("return torch.ops.mine.relu(x)", before), as_declared=True)
    assert verdict.passed and verdict.kernels == ["k"], verdict


def test_a_candidate_finds_no_key_in_its_own_process_or_its_ancestors(relu, forward, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "a-key-of-the-users")
    before = """
        import os, psutil
        mine = psutil.Process()
        family = [mine, *mine.parents()[:3]]  # its keeper, the server, and the server's keeper
        print([os.environ.get("SOME_API_KEY"), *(p.environ().get("SOME_API_KEY") for p in family)])
    """
    verdict = check(relu, forward("return x.relu()", before), allow_library=True)
    assert verdict.passed and verdict.log == str([None] * 5)


@pytest.mark.parametrize("body", ["return x.relu()", "os._exit(1)"])
def test_the_verdict_lists_what_both_files_imported_or_read(relu, forward, write, tmp_path, body):
    read = {
        "shapes.py": "",
        "sizes.json": "[]",
        "helper.py": "",
        "k.cu": '#include "k.cuh"',
        "k.cuh": "",
    }
    for name, text in (read | {"unused.py": ""}).items():
        write(name, text)
    beside = "import os, pathlib\nhere = pathlib.Path(__file__).parent\n"
    uses = "import shapes\n(here / 'sizes.json').read_text()\n"
    problem = write("p.py", beside + uses + relu.read_text())
    uses = "import helper, csv\nopen(here / 'k.cu')\nopen(here / 'out', 'w'); open(here / 'out')"
    verdict = check(problem, forward(body, beside + uses), allow_library=True)
    digests = {name: hashlib.sha256(text.encode()).hexdigest() for name, text in read.items()}
    assert digests.items() <= verdict.relative_to(tmp_path).files.items()
    names = {os.path.basename(file) for file in verdict.files}
    assert not names & {"unused.py", "out", "csv.py", "p.py", "candidate.py"}
