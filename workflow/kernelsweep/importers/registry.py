"""The formats that can be imported. Where two would take a line or a file, the first does."""

from kernelsweep.importers import bench_lines, documents, lt_trace, miopen, profile

FILE_FORMATS = documents.FILE_FORMATS
# A TunableOp row can end in a profile's mapping, and any line can lie within a JSON log's braces.
LINE_FORMATS = [
    *(form._replace(marks=form.marks or ("tunableop_",)) for form in documents.LINE_FORMATS),
    bench_lines.FORMAT,
    *lt_trace.FORMATS,
    miopen.FORMAT,
    profile.FORMAT,
]
