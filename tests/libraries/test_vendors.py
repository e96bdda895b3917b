import pytest

from harness import gemm, measure, needs_onednn, statuses, where
from kernelsweep.libraries.cublaslt.space import Config, split_counts
from kernelsweep.libraries.onednn.api import installed_path


@needs_onednn
def test_onednn_lists_ref_only_below_10_mflop():
    records = measure(
        problems=[gemm(8, 8, 8), gemm(200, 200, 125)], libraries=["onednn"], solutions="all"
    )
    small, large = (
        {r["solution"] for r in where(records, problem=f"gemm {s} NN f32")}
        for s in ("8x8x8", "200x200x125")
    )
    assert "ref:any" in small
    assert large
    assert not any("ref" in name for name in large)
    assert statuses(records) == {"ok"}


@needs_onednn
def test_onednn_takes_a_path_and_an_environment():
    capped = {
        "name": "onednn",
        "label": "old",
        "path": installed_path(),
        "env": {"ONEDNN_MAX_CPU_ISA": "SSE41"},
    }
    records = measure(problems=[gemm(dtype=["bf16", "i8"])], libraries=[capped], init="Random")
    assert [(r["library"], r["detail"]) for r in where(records, solution=None)] == [
        ("old", "dnnl_unimplemented")
    ]
    # Without VNNI, pairs of products saturate in 16 bits: a real wrong answer on full-range data.
    default = where(records, is_default=True, stage="admit")
    assert {r["probe"] for r in default if r["status"] != "ok"} == {"full_range"}


def test_cublaslt_names_and_splits():
    name = "id_66_tile_13_stages_35_splitk_9_red_2_swizzle_0_custom_3_inner_0_cluster_9"
    assert Config.parse(name) == Config(66, 13, 35, 9, 2, 0, 3, 0, 9)
    assert str(Config.parse(name)) == name
    deepest = [split_counts(m, 16, 4096, 1, 132)[-1] for m in (64, 4096, 14336, 10**6)]
    assert deepest == [128, 16, 4, 2]
    assert [split_counts(16, 8, k, 1, 132) for k in (1, 32)] == [[], [2, 4, 8, 16, 32]]


@pytest.mark.gpu
def test_cublaslt_runs_each_type_that_it_has():
    types = [
        "f64",
        "f32",
        "tf32",
        "f16",
        "bf16",
        "c64",
        "c128",
        "i8",
        {"a": "f16", "compute": "f16"},
    ]
    types += [{"a": "f8_e4m3", "d": "bf16"}, {"a": "f8_e4m3", "b": "f8_e5m2", "d": "f32"}]
    problems = [gemm(64, 48, 528, trans="TN", dtype=[*types, "i8x4", "f8_e4m3_fnuz"])]
    records = measure(device="cuda", problems=problems, solutions="heuristic")
    assert {(r["problem"], r["probe"], r["detail"]) for r in records if r["status"].failed} == set()
    assert len({record["problem"] for record in where(records, admitted=True)}) == len(types)
    assert statuses(records, solution=None) == {"unsupported"}
