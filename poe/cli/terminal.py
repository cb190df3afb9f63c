"""Results go to standard output; progress, warnings and mistakes go to standard error."""

import logging
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TextIO

import typer
from rich.console import Console
from rich.text import Text

from poe.cli.advice import in_flags
from poe.support.files import NO_ROOM, write_error
from poe.support.text import harmless

warned: list[str] = []  # What this run has warned of, for the report.


def say(message: str) -> None:
    print(harmless(message), file=sys.stderr, flush=True)


class _Results:
    """Standard output, to which everything is written harmless and at once."""

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream

    def write(self, text: str) -> int:
        try:
            self.stream.write(harmless(text))
            self.stream.flush()
        except BrokenPipeError:  # The reader has had enough, as with `| head`.
            raise
        except OSError as error:
            say(f"Error: {write_error('standard output', error)}")
            raise typer.Exit(2) from None
        return len(text)

    def flush(self) -> None:
        """Nothing is waiting, unless a write has failed and been reported."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


class _Progress(logging.Handler):
    """On a terminal, a spinner with the latest step. In a log, a line every few seconds."""

    def __init__(self, status: Any) -> None:
        super().__init__(logging.INFO)
        self.status, self.last = status, time.monotonic()

    def emit(self, record: logging.LogRecord) -> None:
        step = harmless(record.getMessage()).replace("\n", r"\n")
        self.status.update(Text(step))
        if not self.status.console.is_terminal and time.monotonic() - self.last > 3:
            self.last = time.monotonic()
            say(f"{step}...")


def _explained(error: Exception, command: str) -> str:
    if (
        isinstance(error, OSError) and error.strerror and error.errno in NO_ROOM
    ):  # Not about a result: those are named.
        return str(write_error(error.filename or "a cache or temporary folder", error))
    return in_flags(str(error), command) or "there is not enough memory."


@contextmanager
def session(command: str = "") -> Iterator[None]:
    """Show progress and warnings, and turn a user's mistake into one message and exit status 2."""
    from numba.core import event

    from poe.support.checks import DataWarning

    class Compiling(event.Listener):
        announced = False

        def on_start(self, _: Any) -> None:
            if not self.announced:
                self.announced = True
                say(
                    "Compiling the inner loops. This takes some seconds, and later runs reuse the result."
                )

        def on_end(self, _: Any) -> None:
            pass

    def warn(message: Any, *_: Any, **__: Any) -> None:
        if (text := in_flags(str(message), command)) not in warned:
            warned.append(text)
            say(f"Warning: {text}")

    warned.clear()
    for stream in (sys.stdout, sys.stderr):
        if hasattr(
            stream, "reconfigure"
        ):  # On Windows, a file or a pipe would get an encoding that loses most names.
            stream.reconfigure(
                encoding=None if stream.isatty() else "utf-8", errors="backslashreplace"
            )
    if not isinstance(sys.stdout, _Results):
        sys.stdout = _Results(
            sys.stdout
        )  # It stays, since the result is printed after the session.
    logger, status = logging.getLogger("poe"), Console(stderr=True).status("Working")
    handler, level = _Progress(status), logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        with (
            status,
            warnings.catch_warnings(),
            event.install_listener("numba:compile", Compiling()),
        ):
            warnings.showwarning = warn
            warnings.simplefilter(
                "always", DataWarning
            )  # The verdict rests on them, so no filter may hide them.
            warnings.filterwarnings(
                "ignore", "Glyph .* missing from"
            )  # The page has the name whole.
            warnings.filterwarnings(
                "ignore", ".* rows used; left out"
            )  # The account of each read says so.
            yield
    except (ValueError, OSError, ImportError, MemoryError) as error:
        say(f"Error: {_explained(error, command)}")
        raise typer.Exit(2) from None
    except KeyboardInterrupt:
        say("Stopped. Earlier results are unchanged.")
        raise typer.Exit(130) from None
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
