"""Results go to standard output; progress, warnings and mistakes go to standard error."""

import logging
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import typer
from rich.console import Console
from rich.text import Text

warned: list[str] = []  # What this run has warned of, for the report.


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


class _Progress(logging.Handler):
    """On a terminal, a spinner with the latest step. In a log, a line every few seconds."""

    def __init__(self, status: Any) -> None:
        super().__init__(logging.INFO)
        self.status, self.last = status, time.monotonic()

    def emit(self, record: logging.LogRecord) -> None:
        self.status.update(Text(record.getMessage()))
        if not self.status.console.is_terminal and time.monotonic() - self.last > 3:
            self.last = time.monotonic()
            say(f"{record.getMessage()}...")


@contextmanager
def session() -> Iterator[None]:
    """Show progress and warnings, and turn a user's mistake into one message and exit status 2."""
    from numba.core import event

    class Compiling(event.Listener):
        announced = False

        def on_start(self, _: Any) -> None:
            if not self.announced:
                self.announced = True
                say("Compiling the inner loops. This takes some seconds, and later runs reuse the result.")

        def on_end(self, _: Any) -> None:
            pass

    def warn(message: Any, *_: Any, **__: Any) -> None:
        if str(message) not in warned:
            warned.append(str(message))
            say(f"Warning: {message}")

    warned.clear()
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    logger, status = logging.getLogger("poe"), Console(stderr=True).status("Working")
    handler, level = _Progress(status), logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        with status, warnings.catch_warnings(), event.install_listener("numba:compile", Compiling()):
            warnings.showwarning = warn
            warnings.filterwarnings("ignore", "Glyph .* missing from")  # The page has the name whole.
            warnings.filterwarnings("ignore", ".* rows used; left out")  # The account of each read says so.
            yield
    except (ValueError, OSError, ImportError, MemoryError) as error:
        say(f"Error: {error or 'there is not enough memory.'}")
        raise typer.Exit(2) from None
    except KeyboardInterrupt:
        say("Stopped. Earlier results are unchanged.")
        raise typer.Exit(130) from None
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
