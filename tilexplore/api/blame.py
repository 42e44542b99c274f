"""What to say when a user's own kernel or reference raises."""

import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tilexplore.errors import Error
from tilexplore.ir.sites import Site

_NOT_THEIRS = (
    str(Path(__file__).parents[1]),
    *map(sysconfig.get_path, ("stdlib", "purelib", "platlib")),
    "<frozen",
)


def described(error: Exception) -> str:
    """A refusal's own words. For anything else, its kind and the user's deepest line too."""
    if isinstance(error, Error):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [each for each in frames if not each.filename.startswith(_NOT_THEIRS)]
    places = [Site(each.filename, each.name, each.lineno or 0, 0, 0, 0) for each in theirs[-1:]]
    message = traceback.format_exception_only(error)[0].strip()
    return "\n  at ".join([message[:400], *map(str, places)])


@contextmanager
def as_refusal() -> Iterator[None]:
    """A kernel may turn a setting down in any way it likes, as with an assert."""
    try:
        yield
    except Error:
        raise
    except Exception as error:
        raise Error(described(error)) from error
