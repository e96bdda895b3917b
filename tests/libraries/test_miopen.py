"""Convolution on MIOpen, over its double."""

import os
import re
from contextlib import closing
from pathlib import Path

import pytest

from exporting import AMD, export, vendor_run
from harness import admitted, measure, where, write_sweep
from kernelsweep.base.errors import BadInputError, UnsupportedError
from kernelsweep.libraries.miopen import find_db
from kernelsweep.ops import problem_from_key
from kernelsweep.sweep.sweep import Sweep
from miopen_checks import listed, miopen, statuses
from rocm_doubles import build_library
from stored_runs import Entrant

pytestmark = pytest.mark.rocm_double

PLAIN = "conv 2x4x5x6 3x3x2 fwd f32"
SMALL = {"op": "conv", "n": 1, "c": 3, "k": 2, "input": "4x4", "filter": 3}
DYNAMIC = ["GemmFwdRest", "ConvDirectNaiveConvFwd"]
FASTEST = "ConvAsmImplicitGemmGTCDynamicFwdXdlopsNHWC"


@pytest.fixture(autouse=True)
def _own_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.mark.parametrize("direction", ["fwd", "bwd_data", "bwd_weights"])
@pytest.mark.parametrize(
    "problem",
    [
        "2x4x7x6 6x3x2 {} f32 pad=1x0 stride=2x1 dilation=1x2 groups=2",
        "2x3x5x4 2x2x3 {} f16 layout=NHWC filter_layout=NCHW",
        "2x2x9 3x3 {} bf16 pad=1 stride=2 layout=NWC",
        "1x2x3x4x5 3x2x1x3 {} f32 pad=0x0x1 layout=NDHWC",
        "2x4x3x2 2x2x3 {} f32 pad=1x0 stride=2x3 output_pad=1x2 groups=2 transposed=true",
    ],
)
def test_each_geometry_reaches_every_solver_intact(problem, direction):
    with miopen() as library:
        found = statuses(library, "conv " + problem.format(direction))
    assert list(found.values()) == [{"ok"}] * 4, found


@pytest.mark.parametrize(
    ("problem", "solutions"),
    [
        ("bwd_bias f16", 1),
        ("fwd i8", 4),
        ("fwd i8x4", 4),
        ("fwd i8x4 out_dtype=i8x4", 4),
        ("fwd f32 bias=true", 5),
        ("fwd f32 bias=true norm=spatial eps=0.25 activation=leaky_relu activation_alpha=0.5", 1),
        ("fwd f16 norm=per_activation layout=NHWC", 1),
        ("fwd f32 activation=tanh activation_alpha=0.5 activation_beta=3", 1),
        ("fwd f32 bias=true sum=2 activation=relu", 1),
    ],
)
def test_biases_integers_and_fused_chains_are_right(problem, solutions):
    with miopen() as library:
        found = statuses(library, f"conv 2x8x4x3 4x2x2 {problem}")
    assert list(found.values()) == [{"ok"}] * solutions, found


@pytest.mark.parametrize(
    ("problem", "reason"),
    [
        ("fwd f32 pad=1 pad_end=0", "pads both sides alike"),
        ("fwd f16 out_dtype=f32", "no f32 from f16"),
        ("fwd f8_e4m3", "not run on f8_e4m3"),
        ("fwd f64", "has no solver"),
        ("bwd_bias f32 layout=NHWC", "needs channels first"),
        ("fwd f32 sum=1", "only with a bias and relu"),
        ("fwd f32 transposed=true activation=relu", "fuses nothing with a transposed"),
        ("fwd bf16 activation=relu", "miopenStatusUnsupportedOp from miopenCompileFusionPlan"),
    ],
)
def test_what_miopen_cannot_do_is_declined_with_the_reason(problem, reason):
    with miopen() as library, pytest.raises(UnsupportedError, match=reason):
        listed(library, f"conv 2x8x4x3 4x2x2 {problem}", "heuristic")


def test_find_lists_more_and_leaves_the_default_alone():
    with miopen() as library:
        assert listed(library, PLAIN, "heuristic") == DYNAMIC
        # solver_900 is not its algorithm's best, and is newer than our table of names.
        assert listed(library, PLAIN, "all") == [*DYNAMIC, FASTEST, "solver_900"]
    with miopen() as library:
        assert listed(library, f"{PLAIN} bias=true", "heuristic") == DYNAMIC
        with closing(library.open(problem_from_key(PLAIN))) as catalogue:
            assert catalogue.prepare(FASTEST).index == 107
            with pytest.raises(UnsupportedError, match="lists no such solver"):
                catalogue.prepare("ConvAsm1x1U")


def test_each_build_has_its_own_databases_and_kernel_cache(rocm, monkeypatch):
    monkeypatch.setenv("MIOPEN_USER_DB_PATH", str(Path("ambient").absolute()))
    other = Path("other/lib/libMIOpen.so").absolute()
    other.parent.mkdir(parents=True)
    other.write_bytes((rocm / "lib" / "libMIOpen.so").read_bytes() + b"\0")
    folders, builds = set(), set()
    for path, system_db in ((None, ""), (str(other), ""), (str(other), "tuned")):
        if system_db:
            Path("other/share/miopen/db").mkdir(parents=True)
            Path("other/share/miopen/db/gfx90a68.HIP.fdb.txt").write_text(system_db)
        with miopen(path=path) as library:
            assert listed(library, PLAIN, "all")[:2] == DYNAMIC
            folders |= {os.environ[f"MIOPEN_{x}"] for x in ("USER_DB_PATH", "CUSTOM_CACHE_DIR")}
            builds.add(library.build)
            assert "cache" not in str(library.identity())
    assert (len(folders), len(builds), Path("ambient").exists()) == (6, 3, False)


@pytest.mark.parametrize(
    "problem",
    [
        "2x4x7x6 6x3x2 bwd_data f32 pad=1x0 stride=2x1 dilation=1x2 groups=2",
        "2x3x5x4 2x2x3 bwd_weights f16 layout=NHWC output_layout=NCHW",
        "2x3x5x4 2x1x1 fwd f16 layout=NHWC filter_layout=NCHW",
        "2x2x9 3x3 fwd i8 pad=1 stride=2",
        "1x2x3x4x5 3x2x1x3 fwd bf16 pad=0x0x1 layout=NDHWC",
        *(f"2x4x3x2 2x2x3 {x} f32 transposed=true" for x in ("fwd", "bwd_data", "bwd_weights")),
    ],
)
def test_find_writes_under_our_key_into_a_folder_that_the_sweep_names(problem):
    with miopen(env={"MIOPEN_USER_DB_PATH": str(Path("own").absolute())}) as library:
        listed(library, f"conv {problem}", "all")
    [written] = Path("own").iterdir()
    assert list(find_db.read(written)) == [find_db.key(problem_from_key(f"conv {problem}"))]


def test_an_imported_find_db_overrides_only_its_own_records_and_changes_the_identity():
    other = "conv 2x4x5x6 3x3x3 fwd f32"
    first, second = (find_db.key(problem_from_key(key)) for key in (PLAIN, other))
    installed = Path("installed").absolute()
    installed.mkdir()
    naive = f"{DYNAMIC[1]}:0.1,0,miopenConvolutionFwdAlgoDirect"
    (installed / "gfx90a_1.HIP.fdb.txt").write_text(f"{first}={naive}\n{second}={naive}\n")
    (installed / "gfx90a_1.db").write_text("parameters")
    Path("mine.txt").write_text(f"{first}={FASTEST}:0.1,0,miopenConvolutionFwdAlgoImplicitGEMM\n")
    env, identities = {"MIOPEN_SYSTEM_DB_PATH": str(installed)}, []
    for options, default in (({}, DYNAMIC[1]), ({"find_db": "mine.txt"}, FASTEST)):
        with miopen(env=env, options=options) as library:
            defaults = [listed(library, key, "heuristic") for key in (PLAIN, other)]
            assert defaults == [[default], DYNAMIC[1:]]
            assert Path(os.environ["MIOPEN_SYSTEM_DB_PATH"], "gfx90a_1.db").exists()
            identities.append(library.identity())
    assert identities[0] != identities[1]


def test_a_bad_find_db_or_folder_is_refused():
    Path("notes.txt").write_text("\nnot a record\n")
    for name, cause in (("miopen", "line 2 of .* is not a find-db"), ("rocblas", "only miopen")):
        libraries = [{"name": name, "find_db": "notes.txt"}]
        with pytest.raises(BadInputError, match=cause):
            Sweep.load(write_sweep(device="hip", problems=[SMALL], libraries=libraries))
    relative = pytest.raises(UnsupportedError, match="must be an absolute path")
    with relative, miopen(env={"MIOPEN_USER_DB_PATH": "in"}):
        pass


def test_the_export_has_the_sound_winners_and_an_import_makes_them_defaults(rocm):
    def entrants(key, *solutions):
        columns = {"workspace_bytes": 512}
        return [Entrant(key, *each, "Uniform", "miopen", columns) for each in solutions]

    default, newer = (DYNAMIC[0], 400, "ok"), "conv 1x1x4x4 1x1x1 fwd f32"
    vendor_run(
        {"miopen": rocm / "lib" / "libMIOpen.so"},
        entrants(PLAIN, default, (FASTEST, 200, "ok"), ("fft", 50, "wrong")),
        entrants(newer, default, ("solver_900", 100, "ok")),
        entrants(f"{PLAIN} activation=relu", ("fused", 100, "ok")),
        env={"MIOPEN_FIND_MODE": "NORMAL"},
        **AMD,
    )
    result = export("miopen")
    assert re.sub(r"(0\.\d)\d*", r"\1", result.stdout) == (
        f"4-5-6-3x2-3-3-5-2-0x0-1x1-1x1-0-NCHW-FP32-F={FASTEST}:0.2,512,"
        "miopenConvolutionFwdAlgoImplicitGEMM;GemmFwdRest:0.4,512,miopenConvolutionFwdAlgoGEMM\n"
    )
    assert "not a solver whose name is known" in result.stderr
    assert "a fused chain chooses its own kernel" in result.stderr
    assert "MIOPEN_FIND_MODE" not in result.stderr
    Path("tuned.txt").write_text(result.stdout)
    libraries = [{"name": "miopen", "find_db": "tuned.txt"}]
    [(_, spec)] = Sweep.load(
        write_sweep(device="hip", problems=[SMALL], libraries=libraries)
    ).libraries
    with miopen(options=spec.options) as library:
        assert listed(library, PLAIN, "heuristic") == [FASTEST, DYNAMIC[0]]


def test_a_function_that_a_build_lacks_is_named(rocm):
    bare = Path("libMIOpen.so").absolute()
    build_library(bare, rocm, "-O0", "miopen/tensors.c")
    lacking = pytest.raises(UnsupportedError, match="has no miopenCreateConvolutionDescriptor")
    with miopen(path=str(bare)) as library, lacking:
        listed(library, PLAIN, "heuristic")


def test_faulty_solvers_are_caught_and_the_fastest_sound_one_wins(monkeypatch):
    monkeypatch.setenv("DOUBLE", "planted")
    records = measure(device="hip", problems=[SMALL], libraries=["miopen"], solutions="all")
    failed = {r["solution"]: str(r["status"]) for r in records if r["status"].failed}
    assert failed == {"ConvBinWinogradRxSf2x3g1": "wrong", "fft": "out_of_bounds"}
    assert {FASTEST, DYNAMIC[0]} <= admitted(records)
    timed = [r for r in where(records, status="ok") if r["time_us"]]
    assert min(timed, key=lambda r: r["time_us"])["solution"] == FASTEST
