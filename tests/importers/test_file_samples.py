"""Real files. Every expected value was worked out from the file's own text."""

import csv
from collections import Counter

import pytest

from imported_files import read_sample, reasons, sample_path


def test_deepbench_keeps_every_row_and_adds_up_repeats():
    letter = {"false": "N", "true": "T"}
    with sample_path("deepbench_gemm.csv").open() as file:
        rows = list(csv.reader(file))[1:]
    wanted = Counter(f"gemm {m}x{n}x{k} {letter[a]}{letter[b]} f32" for _, m, n, k, a, b in rows)
    imported = read_sample("deepbench_gemm.csv")
    assert imported.calls == wanted
    assert (imported.lines, imported.skipped) == (248, {})
    assert "'set'" in reasons(imported)


def test_tensile_range_with_a_growing_step():
    sides = [128, 256, 512, 896, 1408]
    sizes = [f"{m}x{n}x{k}" for k in (256, 768, 1792) for n in sides for m in sides]
    imported = read_sample("tensile_sgemm_example.yaml")
    assert list(imported.problems) == [
        f"gemm {size} NN f32 alpha=2" for size in (*sizes, "2048x2048x4096")
    ]
    assert imported.settings == {"init": "Random"}


def test_tensile_range_with_a_tied_index():
    assert list(read_sample("tensile_complex_mapped_range.yaml").problems) == [
        f"gemm {m}x{m}x{k} NC c64 batch=2 alpha=2 beta=2"
        for k in (63, 64, 65)
        for m in (127, 128, 129)
    ]


def test_benchdnn_llama_is_turned_column_major():
    assert read_sample("benchdnn_matmul_llama3_8b.txt").calls == {
        "gemm 1x4x128 NN f32 batch=240": 32,
        "gemm 4096x30x14336 NN f32": 32,
        "gemm 28672x30x4096 NN f32": 32,
        "gemm 32000x30x4096 NN f32": 1,
        "gemm 4096x30x4096 NN f32": 32,
        "gemm 6144x30x4096 NN f32": 32,
        "gemm 128x4x1 NN f32 batch=240": 32,
    }


def test_benchdnn_bert_follows_its_sticky_options():
    imported = read_sample("benchdnn_matmul_bert_harness.txt")
    wanted = {
        "gemm 1024x28672x1024 NN bf16 bias=bf16": 96,
        "gemm 384x384x64 TN bf16 batch=896": 24 + 24,
        "gemm 64x384x384 NT bf16 batch=896": 48,
        "gemm 1024x28672x4096 NN bf16 beta=1 bias=bf16": 24,
        "gemm 30522x1120x1024 TN bf16 bias=bf16": 1,
        "gemm 2x28672x1024 TN bf16": 1,
        "gemm 4096x1024x28672 NT bf16 d=f32": 24,
    }
    assert {key: imported.calls[key] for key in wanted} == wanted
    assert (imported.lines, imported.skipped) == (10 + 11 + 7, {})


def pins(imported):
    return [(x.problem.key, x.library, x.solution) for x in imported.results]


def test_tunableop_untuned():
    assert list(read_sample("tunableop_untuned.csv").problems) == ["gemm 1024x1024x1024 NN f32"]


def test_both_llama_files_give_the_same_bf16_problems():
    layers = [(4096, 4096), (1024, 4096), (14336, 4096), (4096, 14336), (32000, 4096)]
    wanted = {f"gemm {m}x{n}x{k} TN bf16" for m, k in layers for n in (1, 16, 512)}
    others = {"gemm 64x1x1 TN f32", "gemm 512x64x1 NN f32"}
    assert set(read_sample("tunableop_untuned_llama.csv").problems) == wanted | others
    logged = read_sample("cublaslt_log_llama_h200.txt").problems
    assert {key for key in logged if "bf16" in key} == wanted


def test_tunableop_results_on_cuda_have_times_but_pin_nothing():
    results = read_sample("tunableop_results_cuda_2.11.csv").results
    assert [x.problem.m for x in results] == [256, 512, 1024, 2048, 4096, 8192]
    assert {x.solution for x in results} == {None}
    assert results[-1].time_us == pytest.approx(1321.63)


def test_tunableop_results_on_rocm():
    imported = read_sample("tunableop_results_rocm_gfx1151.csv")
    assert (imported.lines, imported.skipped) == (400 - 5, {})
    assert imported.machine["model"] == "gfx1151"
    assert pins(imported)[1] == ("gemm 1024x1000x1024 TN f32 bias=f32", "hipblaslt", "index_1285")
    heads = "gemm 1370x1370x64 TN f32 batch=12 lda=768 ldb=768"
    assert (heads, "rocblas", "index_-1162085757") in pins(imported)


def test_tunableop_results_with_fp8():
    found = pins(read_sample("tunableop_results_rocm_gfx1201_fp8.csv"))
    scaled = "gemm 4096x257x1024 TN f8_e4m3 d=bf16 scale_a={0} scale_b={0}"
    assert found[2] == ("gemm 512x1x512 TN bf16", "rocblas", "index_-9")
    assert found[5] == (scaled.format("vector"), None, None)
    assert found[7] == (scaled.format("scalar"), "hipblaslt", "index_125105")


def test_rocblas_override_has_batch_before_k_and_positive_indices():
    assert pins(read_sample("rocblas_override_docs.csv")) == [
        ("gemm 320x588x4096 NN f32 ldb=6144", "rocblas", "index_-3798"),
        ("gemm 512x3096x512 NN f16", "rocblas", "index_-4556"),
    ]


@pytest.mark.parametrize(
    ("suffix", "rows", "index", "time_us", "version"),
    [("", 20, 24641, 33.0588, "fa9cdd18"), ("_older", 12, 303082, 39.8689, "de5c1aebb6-dirty")],
)
def test_hipblaslt_override(suffix, rows, index, time_us, version):
    imported = read_sample(f"hipblaslt_tuning_override_gpt_oss{suffix}.txt")
    assert (len(imported.problems), imported.skipped) == (rows, {})
    assert pins(imported)[0] == ("gemm 32x32768x2880 TN bf16 d=f32", "hipblaslt", f"index_{index}")
    assert imported.results[0].time_us == time_us
    assert imported.machine == {"version": version, "model": "gfx950"}
    assert "impossible" not in reasons(imported)


def test_hipblaslt_bench_output_counts_its_command_and_row_once():
    imported = read_sample("hipblaslt_bench_output_issue.txt")
    assert imported.calls == {"gemm 4096x4864x32896 NN f16": 1}
    assert [x.time_us for x in imported.results] == [2361.71]


def test_rocblas_bench_output_takes_types_and_scalars_from_its_command():
    imported = read_sample("rocblas_bench_output_issue.txt")
    assert imported.calls == {"gemm 4096x512x4096 TN f16 compute=f16": 1}
    assert imported.machine == {
        "version": "4.5.0.713501e60",
        "model": "AMD Radeon RX 6800 XT gfx1030",
    }
    assert "impossible speed: 11.4 us is 1,507 TFLOP/s" in reasons(imported)
