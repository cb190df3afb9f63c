"""The options that shape the page of ``ask``, and what a batch takes over from an earlier one."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

from typer import Option

from poe.cli import inputs, records, terminal
from poe.cli.help_groups import PAGE

if TYPE_CHECKING:
    from poe.answers.comparisons import Comparisons
    from poe.report.task_page import PageSettings

_CARRIED = ("instructions", "consent", "practice")
# These are not carried: a page sends nothing unless it is told to, and completion codes change.
_OF_ONE_ROUND = ("submit", "finish")


@dataclass(frozen=True)
class PageOptions:
    """What raters see beside the questions, and where their answers go."""

    instructions: Annotated[
        str | None,
        Option(
            metavar="TEXT|FILE",
            help="What raters read before they start, as plain text.",
            rich_help_panel=PAGE,
        ),
    ] = None
    consent: Annotated[
        str | None,
        Option(
            metavar="FILE",
            help="A text that raters must agree to before anything is recorded.",
            rich_help_panel=PAGE,
        ),
    ] = None
    practice: Annotated[
        int | None,
        Option(
            metavar="N",
            min=0,
            max=100,
            help="Questions that come first, and are not fitted.",
            rich_help_panel=PAGE,
        ),
    ] = None
    submit: Annotated[
        str | None,
        Option(
            metavar="datapipe:ID|jatos|URL",
            help="Send the answers there, instead of saving a file.",
            rich_help_panel=PAGE,
        ),
    ] = None
    finish: Annotated[
        str | None,
        Option(
            metavar="URL",
            help="Where raters go once their answers are safe, such as Prolific.",
            rich_help_panel=PAGE,
        ),
    ] = None

    @property
    def files(self) -> list[Path]:
        texts = (self.instructions, self.consent)
        return [Path(text) for text in texts if text and os.path.isfile(text)]

    def settings(self) -> "PageSettings":
        from poe.report.task_page import PageSettings

        instructions = self.instructions or None
        if instructions and _names_a_file(instructions):
            instructions = _text_in(instructions)
        return PageSettings(
            instructions=instructions,
            consent=_text_in(self.consent) if self.consent else None,
            practice=self.practice or 0,
            submit=self.submit,
            finish=self.finish,
        )

    def continued(
        self,
        settings: "PageSettings",
        answers: "Comparisons | None",
        sources: list[Path],
        output: Path,
    ) -> "PageSettings":
        """The settings, with what the last batch had and these options leave open."""
        from poe.support.checks import warn

        if answers is None or answers.purposes is None:
            return settings
        earlier = _last_page(answers, sources, output)
        if earlier is None:
            if self.instructions is None:
                warn(
                    f"The {records.ASK_PAGE} of the earlier batches was not found, so nothing is "
                    "carried over from it. If it had --instructions, --consent or --practice, give "
                    "them again: they are part of the task."
                )
            return settings

        before = vars(earlier.settings)
        left_open = [name for name in _CARRIED if getattr(self, name) is None]
        carried = {name: before[name] for name in left_open if before[name]}
        if carried:
            terminal.say(f"Carried over from {earlier.path}: {_flags(carried)}.")
        settings = replace(settings, **carried)
        _warn_of_differences(settings, earlier)
        return settings


class _EarlierPage(NamedTuple):
    path: Path
    settings: "PageSettings"


def _last_page(answers: "Comparisons", sources: list[Path], output: Path) -> _EarlierPage | None:
    """The newest of the pages that these answers came from."""
    from poe.report.task_page import read_settings

    tables = [file for file in inputs.tables(*sources) if file.name == records.ASK_TABLE]
    filled_in = {table.with_name(records.ASK_PAGE) for table in tables}
    answered_batches = set() if answers.progress is None else set(answers.progress["batch"])
    pages = []
    for path in sorted(_pages_nearby(sources, output) | filled_in):
        record = read_settings(path)
        if record is None:
            continue
        batch, settings = record
        if batch in answered_batches or path in filled_in:
            pages.append(_EarlierPage(path, settings))
    return max(pages, key=lambda page: page.path.stat().st_mtime, default=None)


def _pages_nearby(sources: list[Path], output: Path) -> set[Path]:
    """Those beside the answers, beside the output and here, or in a folder there."""
    folders = {Path(), output.parent}
    for source in sources:
        folders.update([source, *source.parents[:2]])
    pages: set[Path] = set()
    for folder in folders:
        pages.update(folder.glob(records.ASK_PAGE))
        pages.update(folder.glob(f"*/{records.ASK_PAGE}"))
    return pages


def _warn_of_differences(settings: "PageSettings", earlier: _EarlierPage) -> None:
    from poe.support.checks import warn

    before = vars(earlier.settings)
    after = vars(settings)
    changed = [name for name in _CARRIED if after[name] != before[name]]
    if changed:
        warn(
            f"This batch differs from {earlier.path} in {_flags(changed)}. "
            "Check that raters still get the same task."
        )
    lost = [name for name in _OF_ONE_ROUND if before[name] and not after[name]]
    if lost:
        had = " ".join(f"--{name} {before[name]}" for name in lost)
        warn(
            f"{earlier.path} had {had}, and this batch does not. "
            f"If it should, give {_flags(lost)} again."
        )


def _flags(names: Iterable[str]) -> str:
    return ", ".join(f"--{name}" for name in names)


def _names_a_file(text: str) -> bool:
    """One word that ends as a text file does is the name of one, even if there is no such file."""
    return os.path.isfile(text) or (text.endswith(".txt") and " " not in text)


def _text_in(path: str) -> str:
    from poe.io.tables.sources import only_source

    text = only_source(path).text().strip()
    if not text or "\0" in text or text.startswith(("%PDF", "{\\rtf")):
        raise ValueError(f"{path} is empty, or is not plain text. Save it as a .txt file.")
    return text
