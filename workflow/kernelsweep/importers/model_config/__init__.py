"""A Hugging Face config.json."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path

from kernelsweep.base.document import MOST_BYTES
from kernelsweep.base.errors import BadInputError, recast
from kernelsweep.importers.imported import FileFormat, Imported
from kernelsweep.importers.model_config.config import Config
from kernelsweep.importers.model_config.model import Model
from kernelsweep.importers.text import blocks_of

TOKENS = (1, 16, 256, 2048)
"""Unless a sweep gives them: decoding alone and in two batches, and a prefill."""

_KEY = re.compile(r'"(architectures|model_type|text_config|hidden_size|id2label)"\s*:', re.I)
_FOREIGN_KEY = re.compile(r'"(problems|traceEvents)"\s*:')
"""A sweep or a trace in JSON can have one of those keys too."""
_REMARK = re.compile(r"^[ \t]*(```|//|#).*", re.MULTILINE)


def _recognises(head: Sequence[str]) -> bool:
    """A log of JSON lines can mention a model too, but starts an object on each line."""
    text = _REMARK.sub("", "\n".join(head))
    starts = [line.lstrip()[0] for line in text.split("\n") if line.strip()][:2]
    if starts not in (["{"], ["{", '"']) or not _KEY.search(text) or _FOREIGN_KEY.search(text):
        return False
    with suppress(ValueError, RecursionError):
        # An application may print its config above its log.
        _, end = json.JSONDecoder().raw_decode(text.strip())
        return end == len(text.strip())
    return True


def _add(
    lines: Iterable[str], found: Imported, tokens: Sequence[int], ranks: Sequence[int]
) -> None:
    kept, size = [], 0
    for line in lines:
        kept.append(line)
        if (size := size + len(line) + 1) > MOST_BYTES:
            raise BadInputError(f"{found.name}: over {MOST_BYTES >> 20} MiB, so it is no config")
    text = _REMARK.sub("", "\n".join(kept))
    with recast((ValueError, RecursionError), BadInputError, f"{found.name}: bad JSON: "):
        values = json.loads(text)
    Model(Config(found.name, values)).add_to(found, tokens, ranks)
    found.lines = sum(bool(line.strip()) for line in text.split("\n"))


def _read(lines: Iterator[tuple[int, str]], _folder: Path, imported: Imported) -> None:
    _add((line for _, line in lines), imported, TOKENS, [1])
    imported.note(f"taken with tokens: {list(TOKENS)} and tensor_parallel: 1; `from` takes others")


FORMAT = FileFormat("Hugging Face config", _recognises, _read)


def read_model(path: Path, tokens: Sequence[int], ranks: Sequence[int]) -> Imported | None:
    """None if the file is no config."""
    with closing(blocks_of(path)) as blocks:
        if not _recognises(next(blocks, "").split("\n")):
            return None
    imported = Imported(str(path), [FORMAT.name])
    with closing(blocks_of(path)) as blocks:
        _add(blocks, imported, tokens, ranks)
    return imported
