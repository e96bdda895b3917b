"""On a GPU node, which may have neither DuckDB nor Polars."""

import os
from pathlib import Path

import pytest

from kernelsweep.base.errors import RunError
from kernelsweep.exports import load_check
from kernelsweep.exports.target import probe
from kernelsweep.importers.tunableop import signature_of
from kernelsweep.ops import problem_from_key


@pytest.mark.gpu
def test_a_real_pytorch_is_probed_and_reaches_our_signatures():
    """$TARGET_PYTHON names its interpreter. Every release can run `Default`."""
    python = os.environ.get("TARGET_PYTHON") or pytest.skip("TARGET_PYTHON is not set")
    target = probe(python)
    print(target)
    keys = ["256x24x128 TN bf16", "256x1x128 TN bf16", "256x24x128 NT f16 lda=272 ldd=288"]
    keys += ["256x24x128 TN f16 bias=f16", "64x32x16 NN f32 batch=3", "64x32x16 TT tf32"]
    keys += [f"256x32x128 TN f8_e4m3 d=bf16 scale_a={x} scale_b={x}" for x in ("scalar", "vector")]
    entries = [(problem_from_key(f"gemm {key}"), "Default") for key in keys]
    rows = [("Validator", *pair) for pair in target.validators.items()]
    rows += [(*signature_of(problem), name) for problem, name in entries]
    Path("x0.csv").write_text("".join(",".join(row) + "\n" for row in rows))
    env = {"ENABLED": "1", "TUNING": "0", "FILENAME": str(Path("x.csv").absolute())}
    env = {f"PYTORCH_TUNABLEOP_{name}": value for name, value in env.items()}
    said = load_check.tunableop(target, entries, env)
    print(*said, sep="\n")
    # On CUDA, fp8 may pass TunableOp by.
    assert [line for line in said[2:] if "f8_e4m3" not in line] == []
    stranger = (problem_from_key("gemm 48x48x48 NN f16"), "Default")
    with pytest.raises(RunError, match="did not load 1 of"):
        load_check.tunableop(target, [*entries, stranger], env)
