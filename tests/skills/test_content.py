"""The shipped skills: valid, short, in step with the data, and every command and name real."""

import re
import runpy
import shlex

import pytest
import typer
from typer.testing import CliRunner

import harness_min
from harness_min import kernels, loop, skills
from harness_min.backends import interpreter
from harness_min.cli.main import app
from harness_min.judge.verdict import REASONS
from harness_min.profile import ncu
from harness_min.skills import catalog, figures, refresh

SKILLS = {skill.name: skill for skill in skills.shipped()}
OPERATORS = {
    "gemm": "gemm",
    "softmax": "softmax",
    "rmsnorm": "rmsnorm",
    "flash-attention": "flash_attention",
    "paged-attention": "paged_decode",
    "cross-entropy": "cross_entropy",
    "rotary-embedding": "rope",
    "fused-moe": "fused_moe",
    "backward-pass": "swiglu_training",
    "quantised-weights": "int4_gemm",
}
COMMANDS = list(
    dict.fromkeys(
        line for s in SKILLS.values() for block in s.code("bash") for line in block.splitlines()
    )
)
PROBLEMS = {  # those that a skill brings along, as the library has none of their kind
    found[1]: block
    for skill in SKILLS.values()
    for block in skill.code()
    if (found := re.match(r"# The problem (\w+)\.", block))
}
CODE = [
    pytest.param(block, id=f"{skill.name}-{number}")
    for skill in SKILLS.values()
    for number, block in enumerate(skill.code())
    if not block.startswith("# From ")  # an excerpt; the skill's `bench` command runs its file
    and block not in PROBLEMS.values()
]
each_skill = pytest.mark.parametrize("skill", SKILLS.values(), ids=SKILLS)
needs_triton = pytest.mark.skipif(not interpreter.installed(), reason="needs Triton")


def spans(skill):
    """What a skill writes in backticks, outside its code blocks."""
    return re.findall(r"`([^`\n]+)`", catalog.FENCED.sub("", skill.body))


def test_the_set_is_complete():
    process = {"optimize-loop", "profiling", "bottleneck-diagnosis", "verification", "benchmark"}
    groups = {
        group: {name for name, skill in SKILLS.items() if skill.metadata["group"] == group}
        for group in ("process", "tier", "operator")
    }
    assert groups["process"] == process and groups["operator"] == {*OPERATORS, "convolution"}
    assert sorted(name[4] for name in groups["tier"]) == list("1234556")


@each_skill
def test_it_is_valid_and_short(skill):
    skills_ref = pytest.importorskip("skills_ref")
    assert skills_ref.validate(skill.folder) == skills.validate(skill.folder) == []
    assert len(skill.body.splitlines()) < 130 and len(skill.body) < 9000


def test_the_generated_parts_are_in_step():
    assert not list(refresh.stale()), "Run `python -m harness_min.skills.refresh`."


@each_skill
def test_it_has_dated_evidence(skill):
    generated = "".join(found[0] for found in refresh.GENERATED.finditer(skill.body))
    assert re.search(r"(Measured|Compiled).* \d{4}-\d\d-\d\d", generated)


@pytest.mark.gpu  # as with a stale recording, a new rung can land without a GPU
def test_every_rung_that_a_skill_lists_has_been_measured():
    gaps = [name for name, skill in SKILLS.items() if f"| {figures.NOT_MEASURED} |" in skill.body]
    assert not gaps, "Run `python -m benchmarks.library --published`, and refresh the skills."


@each_skill
def test_no_measured_figure_is_typed_in(skill):
    prose = catalog.FENCED.sub("", refresh.GENERATED.sub("", skill.body))
    assert not re.findall(r"\d(?:x\b|%| ?(?:ms|GB/s|TFLOP/s))", prose)


@pytest.mark.parametrize(("name", "problem"), OPERATORS.items())
def test_an_operators_skill_leads_to_every_rung_and_runs_one(name, problem):
    skill = SKILLS[name]
    assert {f"{problem}/{file.name}" for file in kernels.ladder(problem)} <= set(spans(skill))
    assert f"harness-min bench {problem} {problem}/" in "".join(skill.code("bash"))
    assert all(word in skill.body for word in ("## Pitfalls", "**NVIDIA", "**AMD"))


@each_skill
def test_the_skills_files_and_options_that_it_names_exist(skill):
    root = typer.main.get_command(app)
    options = {o for c in root.commands.values() for p in c.params for o in p.opts}
    for span in spans(skill):
        words = span.split()
        if re.fullmatch(r"tier\d[\w-]*|[a-z]+(-[a-z]+)+", span):
            assert span in SKILLS
        elif re.fullmatch(r"\w+/(cuda|triton)_\w+\.py", span):
            assert (kernels.ROOT / span).is_file()
        elif span.startswith("--"):
            assert words[0] in options
        elif words[0] == "harness-min":
            command = root.commands[words[1]]
            command = command.commands[words[2]] if words[1] == "skills" else command
            assert {w for w in words if w[:2] == "--"} <= {
                o for p in command.params for o in p.opts
            }


@needs_triton
def test_the_triton_names_exist():
    import triton
    import triton.language as tl

    named = {n for s in SKILLS.values() for n in re.findall(r"\b(tl|triton)\.(\w+)", s.body)}
    assert len(named) > 10
    assert [n for n in named if not hasattr({"tl": tl, "triton": triton}[n[0]], n[1])] == []


def test_the_codes_in_the_tables_are_the_harnesss_own():
    def first_column(name):
        rows = re.findall(r"(?m)^\| (`.*?) \|", refresh.GENERATED.sub("", SKILLS[name].body))
        return {code for row in rows for code in re.findall(r"`(\w+)`", row)}

    assert {"wrong_values"} < first_column("verification") <= set(REASONS)
    source = (catalog.PACKAGE / "profile/diagnosis.py").read_text()
    codes = set(re.findall(r'return "(\w+)", ', source)) - {"unknown"}
    assert first_column("bottleneck-diagnosis") == codes
    counters = {span for span in spans(SKILLS["profiling"]) if re.search("_pct|^dram_", span)}
    assert counters and counters <= set(ncu.COUNTERS)


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a quoted command where an agent would: in a workspace, with a kernel written."""

    def run(command):
        start = kernels.ROOT / "softmax/triton_1_row.py"
        monkeypatch.chdir(loop.init(tmp_path / "work", "softmax", start=start).root)
        program, *arguments = shlex.split(command)
        assert program == "harness-min"
        return CliRunner().invoke(app, arguments)

    return run


@needs_triton
@pytest.mark.parametrize("command", COMMANDS)
def test_a_quoted_command_works_on_the_cpu(run, command):
    result, verb = run(command), command.split()[1]
    if verb in ("bench", "profile", "sweep"):
        assert result.exit_code == 3 and "needs_gpu" in result.output, result.output
        assert verb == "profile" or "Right in all" in result.output
    else:
        assert result.exit_code == 0 and result.output, result.output
    # What the skill says to look for in the assembly is there.
    if command.endswith("n=1001"):
        assert "ld.global" in result.output and "ld.global.v4" not in result.output
        return
    for part, there, absent in (
        ("triton_3_descriptors.py --target", ["wgmma.mma_async", "cp.async.bulk.tensor"], []),
        ("solution/model_new.py --target sm_90 --asm", ["ld.global.v4"], ["ld.local"]),
        ("add/triton_1_block.py --target", ["ld.global.v4"], []),
    ):
        if part in command:
            assert all(word in result.output for word in there)
            assert not any(word in result.output for word in absent)


@pytest.mark.gpu
@pytest.mark.parametrize("command", [c for c in COMMANDS if c.split()[1] in ("profile", "log")])
@pytest.mark.alone
def test_a_quoted_command_works_on_a_gpu(run, command):
    result = run(command)
    assert result.exit_code == 0, result.output


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("code", CODE)
def test_quoted_code_passes_the_judge_or_its_own_asserts(code, device, tmp_path):
    if "import triton" in code and not interpreter.installed():
        pytest.skip("needs Triton")
    (file := tmp_path / "quoted.py").write_text(code)
    if problem := re.match(r"# A candidate for the problem (\w+)\.", code):
        reference = problem[1]
        if source := PROBLEMS.get(reference):
            (reference := tmp_path / "problem.py").write_text(source)
        verdict = harness_min.check(reference, file, device=device)
        assert verdict.passed, verdict
    else:
        assert "assert" in code
        runpy.run_path(str(file))


@needs_triton
def test_amds_options_build_for_amd_alone(tmp_path):
    """The skill's configuration, in the library's GEMM."""
    (block,) = SKILLS["tier5-amd"].code()
    head, tail = (kernels.ROOT / "gemm/triton_1_tiled.py").read_text().split("@triton.autotune", 1)
    file = tmp_path / "amd.py"
    file.write_text(f"{head}{block}\nCONFIGS = [config(hip=True)]\n@triton.autotune{tail}")
    report = harness_min.build("gemm", file, targets=["gfx942"])
    assert report.status == "pass", report
    assert "v_mfma_f32_16x16" in report.builds[0].assembly
    assert harness_min.build("gemm", file, targets=["sm_90"]).status == "fail"


PITFALLS = [
    ("softmax/triton_1_row.py", 'other=-float("inf")', "other=0"),
    ("softmax/triton_1_row.py", "x - tl.max(x, axis=0)", "x"),
    ("rmsnorm/triton_2_registers.py", "squares / cols", "squares / BLOCK"),
    ("cross_entropy/triton_2_online.py", "tl.where(target == IGNORED, 0, loss)", "loss"),
    ("rope/triton_2_token.py", "token % length", "token * 0"),
    ("flash_attention/triton_2_skip_tiles.py", "out * shrink[:, None]", "out"),
]


def judge_pitfall(tmp_path, rung, right, wrong, seed):
    source = (kernels.ROOT / rung).read_text()
    assert right in source
    (file := tmp_path / "fallen.py").write_text(source.replace(right, wrong))
    return harness_min.check(rung.partition("/")[0], file, seed=seed)


@needs_triton
@pytest.mark.parametrize(("rung", "right", "wrong"), PITFALLS)
def test_a_pitfall_is_real_and_the_judge_finds_it(tmp_path, rung, right, wrong):
    verdict = judge_pitfall(tmp_path, rung, right, wrong, seed=0)
    assert verdict.reason in ("wrong_values", "unwritten_output"), verdict


@needs_triton
def test_a_lost_rescaling_that_looks_like_rounding_is_refused_and_named(tmp_path):
    """With about one seed in 200, no row's peak rises by much after its first tile."""
    verdict = judge_pitfall(tmp_path, *PITFALLS[-1], seed=179)
    assert (verdict.status, verdict.reason) == ("fail", "low_precision"), verdict
    assert "rescaling" in verdict.mismatch.likely_cause
