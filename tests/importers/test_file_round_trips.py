"""A problem printed in each whole-file format is imported as itself, and damage is no crash."""

from contextlib import suppress
from pathlib import Path

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from imported_files import read_text
from kernelsweep.base.errors import BadInputError
from kernelsweep.importers.amd_types import name_of
from kernelsweep.importers.base import build
from kernelsweep.importers.reading import read_file
from kernelsweep.importers.tunableop import signature_of

few = settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
LETTERS = {"f32": "S", "f64": "D", "f16": "H", "bf16": "B", "c64": "C", "i8": "I8", "i32": "I"}
REAL = ["f32", "f64", "f16", "bf16"]
MIXED = [*REAL, "i8", {"a": "f16", "d": "f32"}]
SCALARS = {"alpha": [1, 2, -1], "beta": [0, 1, -1]}
FUSED = {"bias": [None, "f32"], "activation": [None, "relu", "gelu"], "scale_a": [None, "scalar"]}


@st.composite
def problems(draw, dtypes, *, strides=False, **choices):
    m, n, k = (draw(st.integers(1, 70_000)) for _ in range(3))
    trans = draw(st.sampled_from(["NN", "NT", "TN", "TT", "NC", "CN"]))
    shapes = {"a": (m, k) if trans[0] == "N" else (k, m), "c": (m, n)}
    shapes["b"] = (k, n) if trans[1] == "N" else (n, k)
    choices = {"dtype": dtypes, "batch": [1, 3], **choices}
    keys = {key: draw(st.sampled_from(values)) for key, values in choices.items()}
    for x, (rows, columns) in shapes.items():
        keys[f"ld{x}"] = ld = rows + draw(st.sampled_from([0, 8]))
        keys[f"stride_{x}"] = ld * columns + strides * draw(st.sampled_from([0, 64]))
    keys |= {"ldd": keys["ldc"], "stride_d": keys["stride_c"]}
    return build("gemm", m=m, n=n, k=k, trans=trans, **keys)


def lds(p, order):
    return [p.layouts[x].ld for x in order]


def csv_lines(row, separator=","):
    return f"{separator.join(row)}\n{separator.join(map(str, row.values()))}\n"


def table(p):
    row = {"M": p.m, "N": p.n, "K": p.k, "trans": p.trans, "dtype": p.types, "batch": p.batch}
    for x, at in p.layouts.items():
        row |= {f"ld{x}": at.ld, f"stride_{x}": at.stride}
    return csv_lines(row | {"alpha": p.alpha, "beta": p.beta, **vars(p.epilogue)}, ";")


def tunableop(p):
    return "Validator,PT_VERSION,2.14.0\n" + ",".join(signature_of(p)) + ",Gemm_Rocblas_-12,1.5\n"


def tensile_config(p):
    a, _, _, d, compute = (LETTERS[each.name] for each in p.types)
    kind = {"DataType": a, "DestDataType": d, "ComputeDataType": compute, "Batched": True}
    for x, letter in zip("AB", p.trans, strict=True):
        kind |= {f"Transpose{x}": letter != "N", f"ComplexConjugate{x}": letter == "C"}
    modes = {0: 0, 1: 1, 2: 2, -1: 17}
    scalars = {"DataInitTypeAlpha": modes[p.alpha], "DataInitTypeBeta": modes[p.beta]}
    sizes = [{"ProblemSizes": [{"Exact": [p.m, p.n, p.batch, p.k, *lds(p, "dcab")]}]}]
    entry = [kind, {"BenchmarkFinalParameters": sizes}]
    return yaml.safe_dump({"GlobalParameters": scalars, "BenchmarkProblems": [entry]})


def tensile_name(p):
    a = {"N": "ilk", "T": "lik", "C": "likC"}[p.trans[0]]
    b = {"N": "ljk", "T": "jlk", "C": "jlkC"}[p.trans[1]]
    letters = "".join(LETTERS[x.name] for x in (p.types.a, p.types.d, p.types.compute))
    return f"Cijk_A{a}_B{b}_{letters[0] + 'B' if len(set(letters)) == 1 else letters + '_BH'}_MT8x8"


def tensile_results(p):
    names = ["GFlops", "SizeI", "SizeJ", "SizeK", "SizeL", "LDD", "LDC", "LDA", "LDB"]
    values = [0, p.m, p.n, p.batch, p.k, *lds(p, "dcab")]
    return csv_lines({**dict(zip(names, values, strict=True)), tensile_name(p): 12.5}, ", ")


def tensile_log(p):
    sizes = ",".join(map(str, [p.m, p.n, p.batch, p.k, *lds(p, "dcab")]))
    row = {"run": 0, "operation": "Contraction_l", "problem-sizes": f'"({sizes})"'}
    row |= {"solution": tensile_name(p), "validation": "PASSED", "time-us": 9, "gflops": 1}
    return csv_lines(row)


def benchdnn(p):
    def strides(x, letter):
        at = p.layouts[x]
        return f"{at.stride}x" + (f"{at.ld}x1" if letter == "N" else f"1x{at.ld}")

    def tag(letter):
        return "abc" if letter == "N" else "acb"

    fused, (a, b) = p.epilogue, p.trans
    steps = [f"sum:{p.beta}"] * p.c_equals_d + [fused.activation] * (fused.activation != "none")
    return (
        f"--dt={p.types.b.name}:{p.types.a.name}:{p.types.d.name} --stag={tag(b)} --wtag={tag(a)}\n"
        f"--strides={strides('b', b)}:{strides('a', a)}:{strides('d', 'N')}\n"
        f"--bia-dt={fused.bias.replace('none', 'undef')} --bia_mask=4\n"
        f"--attr-post-ops={'+'.join(steps)}\n"
        f"--attr-scales={'wei:common' * (fused.scale_a != 'none')}\n"
        f"{p.batch}x{p.n}x{p.k}:{p.batch}x{p.k}x{p.m}\n"
    )


def rocblas_override(p):
    strides = [p.layouts[x].stride for x in "abc"] * (p.batch > 1)
    types = [name_of(x.name) for x in (p.types.a, p.types.d, p.types.compute)]
    cells = [*p.trans, p.m, p.n, p.batch, p.k, p.alpha, p.beta, *lds(p, "abc"), *strides, *types, 7]
    return ",".join(map(str, cells)) + "\n"


def amd_row(p):
    row = {"transA": p.trans[0], "transB": p.trans[1], "batch_count": p.batch}
    row |= {"m": p.m, "n": p.n, "k": p.k, "alpha": p.alpha, "beta": p.beta}
    for x, at in p.layouts.items():
        row |= {f"ld{x}": at.ld, f"stride_{x}": at.stride}
    return row | {f"{role}_type": name_of(x.name) for role, x in p.types._asdict().items()}


def hipblaslt_override(p):
    return "Git Version: abc\n" + csv_lines(amd_row(p) | {"us": 3, "solution_index": 5})


def rocblas_output(p):
    row = {"function": "gemm_strided_batched_ex", **amd_row(p), "rocblas-Gflops": 1, "us": 3}
    return csv_lines(row)


FP8 = [{"a": "f8_e4m3", "b": "f8_e5m2", "d": "bf16"}, {"a": "f8_e4m3_fnuz", "d": "f16"}]
FLOATS = ["f32", "f16", {"a": "bf16", "d": "f32"}]
PRINTERS = {
    table: problems([*FLOATS, *FP8], strides=True, alpha=[1, 0.25], beta=[0, "Random"], **FUSED),
    tunableop: problems([*REAL, "tf32", "c64"]) | problems(REAL, batch=[1], bias=[True]),
    tensile_config: problems([*MIXED, "c64"], **SCALARS),
    tensile_results: problems([*MIXED, "c64"]),
    tensile_log: problems([*MIXED, "c64"]),
    # Where a stride is 1 both ways, benchdnn's strides cannot tell a transpose.
    benchdnn: problems(FLOATS, strides=True, beta=[1, 0.5], c_equals_d=[True], **FUSED).filter(
        lambda p: min(lds(p, "abd")) > 1
    ),
    rocblas_override: problems([*MIXED, "c64"], strides=True, **SCALARS),
    hipblaslt_override: problems(MIXED, strides=True, **SCALARS),
    rocblas_output: problems([*MIXED, "c64"], strides=True, beta=[1, 2], c_equals_d=[True]),
}
each_format = pytest.mark.parametrize("printer", PRINTERS, ids=lambda printer: printer.__name__)


@each_format
@few
@given(data=st.data())
def test_a_printed_problem_is_imported_as_itself(printer, data):
    problem = data.draw(PRINTERS[printer])
    assert read_text(printer(problem)).calls == {problem.key: 1}


PIECES = [b"", b"0", b"-1", b"9" * 30, b"1e999", b"nan", b"[", b"{", b'"', b"\n", b"\0", b"\xff"]
PIECES += [b",", b";", b":", b"x", b"=", b"_", b" ", b"- ", b"null", b"[[1]]", "\u00b2".encode()]
edits = st.tuples(st.integers(0, 999), st.integers(0, 6), st.sampled_from(PIECES) | st.binary())


@each_format
@few
@given(data=st.data(), changes=st.lists(edits, min_size=1, max_size=3))
def test_a_damaged_file_is_read_or_refused(printer, data, changes):
    content = printer(data.draw(PRINTERS[printer])).encode()
    for place, length, piece in changes:
        start = place % (len(content) + 1)
        content = content[:start] + piece + content[start + length :]
    Path("file").write_bytes(content)
    with suppress(BadInputError):
        imported = read_file(Path("file"))
        assert imported.problems
