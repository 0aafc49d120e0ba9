"""Errors that a user can act on. Each names the file or option, the cause and the next step."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class StreamcorpusError(Exception):
    """The run itself is invalid. The command line prints the message and exits with 2."""


class NotARecording(StreamcorpusError):
    """The file is something else. Inside a folder, such a file is skipped and counted."""


def unknown(kind: str, name: str, valid: Iterable[str]) -> StreamcorpusError:
    """The error for a mistyped name, with the nearest valid one."""
    from difflib import get_close_matches

    names = sorted(valid)
    if near := get_close_matches(name.lower(), names, n=1, cutoff=0.5):
        return StreamcorpusError(f"unknown {kind} {name!r}; did you mean {near[0]!r}?")
    listed = ", ".join(names[:16]) + (", ..." if len(names) > 16 else "")
    return StreamcorpusError(f"unknown {kind} {name!r}; choose from {listed}")


def describe(error: BaseException, most: int = 300) -> str:
    """An exception on one line."""
    message = " ".join(str(error)[: most * 8].split())[:most]
    return f"{type(error).__name__}: {message}" if message else type(error).__name__


@contextmanager
def naming(path: object) -> Iterator[None]:
    """Put the file's name before any error about it."""
    try:
        yield
    except StreamcorpusError as error:
        raise type(error)(f"{path}: {error}") from None
    except FileExistsError:
        raise StreamcorpusError(f"{path}: already exists; choose another folder or pass --force") from None
    except RecursionError:
        raise StreamcorpusError(f"{path}: its JSON is nested too deeply") from None
    except BrokenPipeError:
        raise
    except OSError as error:
        raise StreamcorpusError(f"{path}: {error.strerror or error}") from None
