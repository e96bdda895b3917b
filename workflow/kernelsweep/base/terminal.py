"""Messages for the user, and the exit status that each kind of error ends with."""

import errno
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from kernelsweep.base.errors import BadInputError, RunError

GREEN, RED, CANNOT_JUDGE = 0, 1, 3
"""The gate's exit statuses."""


def say(text: str) -> None:
    # A driver must finish its shard although its terminal has gone, or the log's disk is full.
    with suppress(OSError):
        print(text, file=sys.stderr, flush=True)


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except (BadInputError, RunError) as error:
        say(f"kernelsweep: {error}")
        raise SystemExit(2 if isinstance(error, BadInputError) else 1) from None
    except KeyboardInterrupt:
        raise SystemExit(130) from None
    except BrokenPipeError:
        raise
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        advice = (
            "; make room and run the same command again, which goes on from here" if full else ""
        )
        say(f"kernelsweep: {error}{advice}")
        raise SystemExit(1) from None
