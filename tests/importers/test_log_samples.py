"""Real logs, against values worked out from their text."""

import re
from collections import Counter

import pytest
import yaml

from imported_files import read_sample, reasons, sample_path


def sizes_and_calls(imported):
    found = Counter()
    for key, gemm in imported.problems.items():
        found[gemm.trans, gemm.m, gemm.n, gemm.k, gemm.layouts["b"].ld] += imported.calls[key]
    return found


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("rocblas_bench_gemm_ex.txt", "f32"),
        ("rocblas_bench_bf16_dlrm.txt", "bf16"),
        ("rocblas_bench_strided_msra.txt", "f32"),
        ("rocblas_bench_ncf.txt", "f32"),
        ("hipblaslt_bench_qwen3_32b.log", "bf16"),
    ],
)
def test_every_command_is_one_call(name, dtype):
    expected = Counter()
    for line in sample_path(name).read_text().splitlines():
        if "-bench" in line and not line.startswith("#"):
            words = line.split()
            sizes = (int(words[words.index(flag) + 1]) for flag in ("-m", "-n", "-k", "--ldb"))
            expected["".join(re.findall(r"--trans\w+ (\w)", line)), *sizes] += 1
    imported = read_sample(name)
    assert sizes_and_calls(imported) == expected
    assert {str(gemm.types) for gemm in imported.problems.values()} == {dtype}


def test_comments_and_overlapping_inputs_are_told():
    imported = read_sample("rocblas_bench_bf16_dlrm.txt")
    assert imported.skipped["commented out"] == [4, 3]
    assert "gemm 33x32x33 NT bf16 batch=200" in imported.problems
    assert "stride_b makes the matrices of an input overlap" in reasons(imported)


@pytest.mark.parametrize(
    "name",
    [
        "rocblas_profile_onnx_bert.txt",
        "rocblas_tune_input_docs.yaml",
        "hipblaslt_profile_workload.yaml",
    ],
)
def test_profiles_agree_with_a_yaml_reader(name):
    expected = Counter()
    for row in yaml.safe_load(sample_path(name).read_text()):
        sizes = (row[key] for key in ("M", "N", "K", "ldb"))
        expected[row["transA"] + row["transB"], *sizes] += row.get("call_count", 1)
    assert sizes_and_calls(read_sample(name)) == expected


def test_counted_lines_equal_the_log_that_they_came_from():
    counted = read_sample("hipblaslt_bench_qwen3_32b.uniq-c.txt")
    assert counted.calls == read_sample("hipblaslt_bench_qwen3_32b.log").calls
    assert (counted.lines, counted.calls.total()) == (13, 39)


def test_both_llama_files_give_the_same_15_problems():
    weights = [(4096, 4096), (1024, 4096), (14336, 4096), (4096, 14336), (32000, 4096)]
    expected = {
        f"gemm {m}x{n}x{k} TN bf16": calls
        for (m, k), calls in zip(weights, [2, 2, 2, 1, 1], strict=True)
        for n in (1, 16, 512)
    }
    log, rows = map(read_sample, ["cublaslt_log_llama_h200.txt", "tunableop_untuned_llama.csv"])
    assert {key: calls for key, calls in log.calls.items() if "bf16" in key} == expected
    assert {key for key in rows.problems if "bf16" in key} == expected.keys()
    assert (log.lines, log.libraries) == (27, ["cublaslt"])


def test_traces():
    xla = read_sample("cublaslt_log_xla.txt")
    assert list(xla.problems) == [
        "gemm 32x64x16 NN f16 beta=1 c_equals_d=true",
        "gemm 32x32x16 NN f16 bias=f16",
        "gemm 32x64x16 TN f8_e4m3 d=f16 scale_a=scalar scale_b=scalar scale_d=scalar",
    ]
    assert "beta is on the device" in reasons(xla)
    assert "the scale for C" in reasons(xla)
    hip = read_sample("hipblaslt_trace_issue.txt")
    assert dict(hip.calls) == {"gemm 128x2048x2400 TN f32 ldb=25272 bias=f32": 1}
