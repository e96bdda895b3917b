"""The formats that are written or kept as files, as opposed to the libraries' logs."""

from kernelsweep.importers import (
    bench_output,
    benchdnn,
    rocblas_override,
    shape_table,
    tensile_config,
    tensile_results,
    tunableop,
    tunableop_results,
)
from kernelsweep.importers.base import FileFormat, LineFormat

# The first that recognises a file reads it. Results and overrides are tables of shapes too.
FILE_FORMATS: list[FileFormat] = [
    bench_output.FORMAT,
    rocblas_override.FORMAT,
    tunableop_results.FORMAT,
    tensile_results.TABLE,
    tensile_results.LOG,
    tensile_config.FORMAT,
    benchdnn.FORMAT,
    shape_table.FORMAT,
]
LINE_FORMATS: list[LineFormat] = [tunableop.FORMAT]
