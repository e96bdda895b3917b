"""How rocBLAS, hipBLASLt and PyTorch read their tuning files, quirks included.

Written from their sources and manuals. It imports nothing of kernelsweep.
"""

import re
from pathlib import Path

_TENSILE_SIZES = {"f16_r": 2, "bf16_r": 2, "f32_r": 4, "f64_r": 8, "f32_c": 8, "f64_c": 16}
_TENSILE_SIZES |= {"i8_r": 1, "i32_r": 4}
_LT_TYPES = {"f16_r", "bf16_r", "f32_r", "f64_r", "i8_r", "i32_r", "f8_r", "bf8_r"}
_LT_TYPES |= {"f8_fnuz_r", "bf8_fnuz_r"}
_LT_COLUMNS = "transA transB batch_count m n k a_type b_type c_type compute_type solution_index"
_LT_POSITIONS = (0, 1, 3, 4, 5, 6, 17, 18, 19, 21, 34)


def _tensile_key(trans, sizes, beta, lds, strides, types):
    accumulates_wider = _TENSILE_SIZES[types[2]] > _TENSILE_SIZES[types[0]]
    return *(x != "N" for x in trans), *sizes, beta, *lds, *strides, *types[:2], accumulates_wider


def rocblas_runs(text, trans, m, n, k, types, lds, *, beta=0, batch=1, strides=(1, 1, 1)):
    """Tensile's own index, or None for the default. gemm_ex passes strides of 1, and sgemm of 0."""
    overrides = {}
    for line in text.split("\n"):
        cells = line.split(",")
        if (
            "transA" in line
            or len(cells) not in (15, 18)
            or not {*cells[-4:-1]} <= {*_TENSILE_SIZES}
        ):
            continue
        rows, columns, count, depth, lda, ldb, ldc = map(int, cells[2:6] + cells[8:11])
        apart = tuple(map(int, cells[11:-4])) or (1, 1, 1)
        if len(cells) == 15 and count > 1:
            a_columns = depth if cells[0] == "N" else rows
            apart = lda * a_columns, ldb * (columns if cells[1] == "N" else depth), ldc * columns
        sizes = rows, columns, depth, count
        key = _tensile_key(cells[:2], sizes, float(cells[7]), (lda, ldb, ldc), apart, cells[-4:-1])
        if int(cells[-1]) > 0:
            overrides[key] = int(cells[-1]) - 1
    category = beta if beta in (0, 1, -1) else 2
    return overrides.get(_tensile_key(trans, (m, n, k, batch), category, lds, strides, types))


def _lt_by_position(lines):
    rows = (line.split(",") for line in lines if "Git Version" not in line)
    return [[cells[i] for i in _LT_POSITIONS] for cells in rows if len(cells) == 37]


def _lt_by_header(lines):
    rows, lines = [], iter(lines)
    for line in lines:
        if "transA" in line:
            wanted, found = _LT_COLUMNS.split(), []
            for name, cell in zip(line.split(","), next(lines, "").split(","), strict=False):
                if wanted and name == wanted[0]:
                    found.append(cell)
                    del wanted[0]
            rows += [] if wanted else [found]
    return rows


def hipblaslt_runs(text, revision, trans, m, n, k, types, *, batch=1, old=False):
    """The index, or None for the default. `types` are of A, B, C and compute."""
    if text.split("\n")[0].partition("Git Version: ")[2] != revision:
        return None
    lines = [line.lstrip() for line in text.split("\n")]
    wanted = [x != "N" for x in trans], list(map(str, (batch, m, n, k))), list(types)
    found = None
    for cells in (_lt_by_position if old else _lt_by_header)(lines):
        key = [x != "N" for x in cells[:2]], cells[2:6], cells[6:10]
        known = _LT_TYPES if old else _LT_TYPES | {"xf32_r", "f32_f16_r", "f32_bf16_r"}
        if {*cells[6:10]} <= known and key == wanted and int(cells[10]) > 0:
            found = int(cells[10])
    return found


def tunableop_results(env, validators, device=0):
    """By op and params, the solution's name. Empty if the file is dropped."""
    name = env.get("PYTORCH_TUNABLEOP_FILENAME", "tunableop_results.csv")
    if "%d" in name:
        name = name.replace("%d", str(device), 1)
    else:
        name = re.sub(r"(\.[^.]*)?$", rf"{device}\1", name, count=1)
    if env.get("PYTORCH_TUNABLEOP_ENABLED") != "1" or not Path(name).exists():
        return {}
    given, results = {}, {}
    for cells in (line.split(",") for line in Path(name).read_text().split("\n")):
        if len(cells) >= 3 and cells[0] == "Validator":
            given[cells[1]] = cells[2]
        elif len(cells) >= 3:
            results.setdefault((cells[0], cells[1]), cells[2])
    return results if given == validators else {}


def cublaslt_configuration(name):
    """Its nine numbers, or None where PyTorch falls back to Default."""
    fields = ("id", "tile", "stages", "splitk", "red", "swizzle", "custom", "inner", "cluster")
    found = re.match("Gemm_Cublaslt" + "".join(rf"_{field}_(-?\d+)" for field in fields), name)
    return found and tuple(map(int, found.groups()))
