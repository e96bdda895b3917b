"""Tuning again in a shell that has sourced the last tuning."""

import os
from pathlib import Path

import pytest

from exporting import AMD, amd_files, export, indexed, variables, vendor_run
from kernelsweep import TableError, devices, load_table
from kernelsweep.devices import hip_runtime
from kernelsweep.libraries.base import LibrarySpec
from kernelsweep.selection.table_file import LibraryTable, TableFile
from kernelsweep.store.environment import Description
from kernelsweep.tuner.discovery import find_libraries, find_logged_libraries

pytestmark = pytest.mark.rocm_double

OVERRIDE = "ROCBLAS_TENSILE_GEMM_OVERRIDE_PATH"
SOURCED = ["HIPBLASLT_TUNING_MODE", "HIPBLASLT_TUNING_OVERRIDE_FILE", "PYTORCH_TUNABLEOP_ENABLED"]
SOURCED += [OVERRIDE]
ROCBLAS = LibrarySpec("rocblas", "rocblas")


@pytest.fixture
def _sourced(monkeypatch):
    for name in (*SOURCED, "ROCBLAS_USE_HIPBLASLT"):
        monkeypatch.setenv(name, "0")


@pytest.mark.usefixtures("_sourced")
def test_a_library_has_them_only_from_its_env_and_that_is_said_once(capsys):
    device = devices.discover("hip")[0]
    given = LibrarySpec("rocblas", "tuned", env={OVERRIDE: "mine.csv"})
    plain, tuned = find_libraries(device, [("", ROCBLAS), ("", given)])
    assert plain.identity.keys() & {*SOURCED, "ROCBLAS_USE_HIPBLASLT"} == {"ROCBLAS_USE_HIPBLASLT"}
    assert tuned.identity == plain.identity | given.env
    said = f"Measuring without {', '.join(SOURCED)}, or"
    assert capsys.readouterr().err.count(said) == 1
    find_logged_libraries(device, [("a.log", ROCBLAS)], ["gemm"])
    assert capsys.readouterr().err.count(said) == 1


def test_a_table_is_refused_under_a_tuning_that_its_defaults_were_not_checked_under(monkeypatch):
    device = devices.discover("hip")[0]
    [found] = find_libraries(device, [("", ROCBLAS)])
    library = LibraryTable(spec=ROCBLAS, identity=found.identity, entries=[])
    table = TableFile(run="r", device_kind="hip", device_model=device.model, libraries=[library])
    Path("table.json").write_text(table.text())
    load_table("table.json").close()
    monkeypatch.setenv(OVERRIDE, "old.csv")
    with pytest.raises(TableError, match=f"{OVERRIDE} was not set and is old.csv"):
        load_table("table.json")
    assert os.environ[OVERRIDE] == "old.csv"


def test_a_stored_run_does_not_hand_on_an_inherited_tuning_or_our_own_variable(rocm):
    given = {"HIPBLASLT_TUNING_MODE": "cache"}
    results = indexed("rocblas", "8x4x2 NN f16", ("default", 100), (-12, 50))
    run = vendor_run(amd_files(rocm), results, env=given, **AMD)
    description = Description.read(run)
    description.environment.libraries["rocblas"] |= dict.fromkeys(SOURCED[1:], "old")
    description.environment.libraries["rocblas"][hip_runtime.VARIABLE] = "the target's"
    description.write(run)
    told = export("rocblas", "-o", "new.csv")
    assert variables(told.stdout) == given | {OVERRIDE: str(Path("new.csv").absolute())}
    assert f"WARNING: measured under {OVERRIDE}" in told.stderr
