"""Results go to standard output; progress, warnings and mistakes go to standard error."""

import logging
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TextIO

import typer
from rich.console import Console
from rich.status import Status
from rich.text import Text

from poe.cli.advice import in_flags
from poe.support.files import NO_ROOM, write_error
from poe.support.text import harmless

if TYPE_CHECKING:
    from poe.support.notice import Notice

_SECONDS_BETWEEN_LINES = 60  # Of progress, in a log. A short run needs none.

# What this run has warned of: the words that were shown, and the record behind each.
warned: list[str] = []
notices: list["Notice"] = []


def forget_warnings() -> None:
    warned.clear()
    notices.clear()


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
    """On a terminal, a spinner with the latest step. In a log, a line every minute."""

    def __init__(self, status: Status) -> None:
        super().__init__(logging.INFO)
        self.status = status
        self.last_line_at = time.monotonic()

    def emit(self, record: logging.LogRecord) -> None:
        step = harmless(record.getMessage()).replace("\n", r"\n")
        self.status.update(Text(step))
        is_due = time.monotonic() - self.last_line_at > _SECONDS_BETWEEN_LINES
        if is_due and not self.status.console.is_terminal:
            self.last_line_at = time.monotonic()
            say(f"{step}...")


@contextmanager
def session(command: str = "") -> Iterator[None]:
    """Show progress and warnings, and turn a user's mistake into one message and exit status 2."""
    forget_warnings()
    _prepare_streams()
    try:
        with _showing_progress(), _showing_warnings(command), _announcing_compilation():
            yield
    except (ValueError, OSError, ImportError, MemoryError) as error:
        say(f"Error: {_explained(error, command)}")
        raise typer.Exit(2) from None
    except KeyboardInterrupt:
        say("Stopped. Earlier results are unchanged.")
        raise typer.Exit(130) from None


def _prepare_streams() -> None:
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            # On Windows, a file or a pipe would get an encoding that loses most names.
            encoding = None if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    # The wrapper stays, since the result is printed after the session.
    if not isinstance(sys.stdout, _Results):
        sys.stdout = _Results(sys.stdout)


@contextmanager
def _showing_progress() -> Iterator[None]:
    status = Console(stderr=True).status("Working")
    handler = _Progress(status)
    logger = logging.getLogger("poe")
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        with status:
            yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


@contextmanager
def _showing_warnings(command: str) -> Iterator[None]:
    """Each is shown once, in the command's own terms, and kept for the report."""
    from poe.direct.notices import PlacedByAnswersAlone
    from poe.fitting.placing.missing import RowsWithoutFeatures
    from poe.io.studies.notices import RowsLeftOut
    from poe.support.checks import DataWarning
    from poe.support.notice import notice_of

    def show(message: Warning | str, *_: object, **__: object) -> None:
        notice = notice_of(message)
        if isinstance(notice, RowsLeftOut):  # The account of each read says so.
            return
        text = in_flags(notice.text, command)
        if text not in warned:
            warned.append(text)
            notices.append(notice)
            lacks_features = isinstance(notice, RowsWithoutFeatures | PlacedByAnswersAlone)
            is_in_result = command == "fit" and lacks_features
            if not is_in_result:
                say(f"Warning: {text}")

    with warnings.catch_warnings():
        warnings.showwarning = show
        # The verdict rests on these, so no filter may hide them.
        warnings.simplefilter("always", DataWarning)
        # Matplotlib lacks the letters of some names, which the page has whole.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


@contextmanager
def _announcing_compilation() -> Iterator[None]:
    from numba.core import event

    class Announcer(event.Listener):
        has_announced = False

        def on_start(self, _: event.Event) -> None:
            if not self.has_announced:
                self.has_announced = True
                say(
                    "Compiling the inner loops. This takes some seconds, and later runs reuse the "
                    "result."
                )

        def on_end(self, _: event.Event) -> None:
            pass

    with event.install_listener("numba:compile", Announcer()):
        yield


def _explained(error: Exception, command: str) -> str:
    # A result that cannot be written has its own message, so this is about some other file.
    if isinstance(error, OSError) and error.strerror and error.errno in NO_ROOM:
        return str(write_error(error.filename or "a cache or temporary folder", error))
    return in_flags(str(error), command) or "there is not enough memory."
