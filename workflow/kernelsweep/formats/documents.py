"""The formats that are written or kept as files, as opposed to the libraries' logs."""

from kernelsweep.formats import tunableop
from kernelsweep.formats.base import FileFormat, LineFormat

FILE_FORMATS: list[FileFormat] = []
LINE_FORMATS: list[LineFormat] = [tunableop.FORMAT]
