"""What libraries tell a search. cuBLASLt is a double here."""

import pickle

import pytest

from cublaslt_double import DEFAULT, MODERN, OLD, SKINNY, open_cublaslt
from kernelsweep.base import cache
from kernelsweep.libraries.candidates import numbered
from kernelsweep.libraries.cublaslt.space import Config
from kernelsweep.libraries.cublaslt.tiles import CLUSTERS
from kernelsweep.libraries.tensile.candidates import describe
from kernelsweep.libraries.tensile.names import settings_in, structure_in
from kernelsweep.ops import problem_from_key


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def opened(library, problem):
    return library.open(problem_from_key(f"gemm {problem}"))


def test_vetted_candidates_are_all_solutions_and_the_splits_that_fill_a_wave():
    library, _ = open_cublaslt()
    opened(library, "4096x512x4096 TN bf16").candidates([])
    for problem in ("1024x16x4096 TN bf16", "2048x512x4096 TN bf16 workspace=9MiB"):
        catalogue = opened(library, problem)
        names = list(pickle.loads(pickle.dumps(catalogue.candidates([str(DEFAULT)]))).names)
        assert names[0] == str(DEFAULT)
        assert len(names) == len(set(names))
        vetted, everything = set(catalogue.vet(names)), set(catalogue.all())
        assert everything <= vetted < set(names)
        assert (everything < vetted) == ("workspace" not in problem)
        assert len(vetted) > 0.8 * len(names)
        assert not {Config.parse(name).splitk for name in vetted - everything} & {1, 2}
        assert (SKINNY in {Config.parse(name).id for name in vetted}) == ("x16x" in problem)
        assert all(catalogue.prepare(name).workspace <= catalogue.gemm.workspace for name in vetted)


def test_a_class_is_listed_once_whatever_the_process_and_survives_a_damaged_file():
    def checks(problem, model="double"):
        library, calls = open_cublaslt(model)
        count = len(opened(library, problem).candidates([]).names)
        return calls.checks, count

    first, count = checks("1024x64x4096 TN bf16")
    assert checks("512x128x1024 TN bf16")[0] < first / 10
    [file] = cache.cache_path("").iterdir()
    file.write_bytes(file.read_bytes()[:-1])
    assert checks("1024x64x4096 TN bf16") == (first, count)
    for other in ("1024x64x4096 NN bf16", "1024x1x4096 TN bf16", "1024x64x4096 TN bf16 lda=4098"):
        assert checks(other)[0] > first / 2
    checks("1024x64x4096 TN bf16", "another model")
    assert len(list(cache.cache_path("").iterdir())) == 5


def test_hints_from_anywhere_are_vetted():
    catalogue = opened(open_cublaslt()[0], "64x64x8 NN f16")
    sound = Config(OLD, 15, 9, splitk=7, red=2)
    hints = [sound, sound._replace(splitk=9), Config(999), Config(MODERN, 10**8, cluster=-5), "x"]
    names = catalogue.candidates(list(map(str, hints))).names
    assert list(names[:4]) == list(map(str, hints[:4]))
    assert catalogue.vet(list(map(str, hints))) == [str(sound)]


def test_cluster_numbers_are_the_headers():
    assert [CLUSTERS[x] for x in (2, 3, 5, 10, 17, 51)] == [
        *((1, 1), (2, 1), (1, 2), (4, 4), (3, 1), (1, 15))
    ]


def test_tensile_names_give_tiles_and_settings_and_indices_give_nothing():
    name = "Cijk_Alik_Bljk_HHS_MT{}x64x32_MI16x16x1_SN_GSU{}_WG32_8_1_WGMn8_PGR{}"
    assert settings_in(name.format(128, 4, 2) + "#7").items() >= {
        *(("MT", "32"), ("MI", "16x16x1"), ("SN", "1"), ("WG", "32_8_1"), ("WGM", "n8"))
    }
    gemm = problem_from_key("gemm 64x64x64 TN f16")
    names = {"a": name.format(128, 4, 2), "b": name.format(32, 0, 1), "index_3": ""}
    found = describe(names, gemm, 104)
    assert found.tiling.tiles[:, :3].tolist() == [[128, 64, 4], [32, 64, 1], [0, 0, 1]]
    assert (found.settings[0] != found.settings[1]).sum() == 1
    assert describe({"index_1": "", "index_2": "index_2"}, gemm, 104) is None


def test_stream_k_splits_a_sum_among_the_compute_units_that_would_idle():
    name = "Cijk_Alik_Bljk_BBS_MT128x64x32_MI32x32x1_GSU{}_GSUAMB_SK{}_SKXCCM8_WGM6".format
    names = {"plain": name("n1", 0), "stream": name(0, 3)}
    labels = [structure_in(each).label("7") for each in names.values()]
    assert labels == ["MT128x64x32_MI32x32_7", "MT128x64x32_MI32x32_SK_7"]
    for sizes, split in (("256x128x4096", 26), ("256x128x96", 3), ("4096x4096x4096", 1)):
        found = describe(names, problem_from_key(f"gemm {sizes} TN bf16"), 104)
        assert found.tiling.tiles[:, 2].tolist() == [1, split]
        assert found.families[0] != found.families[1]


def test_parameters_rank_by_size():
    rows = [{"TILE": tile, "FIXED": "1"} for tile in ("128", "8", "32")]
    assert numbered(rows).tolist() == [[2], [0], [1]]
