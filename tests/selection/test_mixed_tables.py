"""The table of a run that has other ops beside GEMMs."""

from pathlib import Path

import pytest

import kernelsweep
from harness import measure, statuses
from kernelsweep import devices
from kernelsweep.libraries.base import LibrarySpec
from kernelsweep.ops import problem_from_key
from kernelsweep.selection.table_file import Entry, LibraryTable, TableFile
from kernelsweep.tuner.discovery import identify

GEMM, SOFTMAX = "gemm 16x16x16 NN f32", problem_from_key("softmax 8x16 fwd f32").key


@pytest.fixture
def path():
    [info], spec = devices.discover("cpu"), LibrarySpec("numpy", "numpy")
    times = {"time_us": 1, "default_us": 1, "default_failed": False, "rivals": []}
    entries = [Entry(problem=key, solution="matmul", **times) for key in (SOFTMAX, GEMM)]
    part = LibraryTable(spec=spec, identity=identify(info, spec).identity, entries=entries)
    file = TableFile(run="r", device_kind="cpu", device_model=info.model, libraries=[part])
    Path("table.json").write_text(file.text())
    return "table.json"


def test_it_answers_for_gemms_and_says_that_it_does_not_for_the_rest(path):
    with kernelsweep.load_table(path) as table:
        assert table.prepare(GEMM)[:3] == ("exact", "numpy", "matmul")
        with pytest.raises(kernelsweep.TableError, match=r"GEMMs only, and .* is a softmax"):
            table.select(SOFTMAX)


def test_as_a_library_it_declines_the_rest(path):
    records = measure(problems=[{"op": "softmax", "shape": "8x16"}], libraries=[{"table": path}])
    assert statuses(records) == {"unsupported"}
