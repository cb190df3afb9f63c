"""The options of ``ask`` that shape its page, and what a later batch takes over from an earlier one."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from poe.cli import records, terminal

if TYPE_CHECKING:
    from poe.report.task_page import PageSettings

_CARRIED = ("instructions", "consent", "practice")
_OF_ONE_ROUND = (
    "submit",
    "finish",
)  # A page sends nothing unless it is told to, and completion codes change.


@dataclass(frozen=True)
class PageOptions:
    """What raters see beside the questions, and where their answers go."""

    instructions: Annotated[
        str | None,
        Option(metavar="TEXT|FILE", help="What raters read before they start, as plain text."),
    ] = None
    consent: Annotated[
        str | None,
        Option(
            metavar="FILE", help="A text that raters must agree to before anything is recorded."
        ),
    ] = None
    practice: Annotated[
        int | None,
        Option(metavar="N", min=0, max=100, help="Questions that come first, and are not fitted."),
    ] = None
    submit: Annotated[
        str | None,
        Option(
            metavar="datapipe:ID|jatos|URL",
            help="Send the answers there, instead of saving a file.",
        ),
    ] = None
    finish: Annotated[
        str | None,
        Option(
            metavar="URL", help="Where raters go once their answers are safe, such as Prolific."
        ),
    ] = None

    @property
    def files(self) -> list[Path]:
        return [
            Path(text)
            for text in (self.instructions, self.consent)
            if text and os.path.isfile(text)
        ]

    def settings(self) -> "PageSettings":
        from poe.report.task_page import PageSettings

        text = self.instructions or ""
        # One word that ends as a text file does is the name of one.
        is_file = os.path.isfile(text) or (text.endswith(".txt") and " " not in text)
        instructions, consent = (
            _text_in(text) if is_file else text,
            self.consent and _text_in(self.consent),
        )
        return PageSettings(
            instructions or None, consent or None, self.practice or 0, self.submit, self.finish
        )

    def continued(
        self, own: "PageSettings", answers: Any, sources: list[Path], output: Path
    ) -> "PageSettings":
        """With what the last batch had and these options leave open. Whatever then differs gets a warning."""
        from poe.support.checks import warn

        if answers is None or answers.purposes is None:
            return own
        if (found := _last_page(answers, sources, output)) is None:
            if self.instructions is None:
                warn(
                    f"The {records.ASK_PAGE} of the earlier batches was not found, so nothing is carried over from it. "
                    "If it had --instructions, --consent or --practice, give them again: they are part of the task."
                )
            return own
        page, earlier = found
        carried = {
            name: value
            for name in _CARRIED
            if getattr(self, name) is None and (value := getattr(earlier, name))
        }
        if carried:
            terminal.say(f"Carried over from {page}: {_flags(carried)}.")
        own = replace(own, **carried)
        if changed := [name for name in _CARRIED if getattr(own, name) != getattr(earlier, name)]:
            warn(
                f"This batch differs from {page} in {_flags(changed)}. Check that raters still get the same task."
            )
        if lost := [
            name for name in _OF_ONE_ROUND if getattr(earlier, name) and not getattr(own, name)
        ]:
            had = " ".join(f"--{name} {getattr(earlier, name)}" for name in lost)
            warn(
                f"{page} had {had}, and this batch does not. If it should, give {_flags(lost)} again."
            )
        return own


def _last_page(
    answers: Any, sources: list[Path], output: Path
) -> "tuple[Path, PageSettings] | None":
    """Of the pages that these answers came from. They are looked for beside the answers, the output and here."""
    from poe.cli.inputs import tables
    from poe.report.task_page import read_settings

    filled_in = {
        file.with_name(records.ASK_PAGE)
        for file in tables(*sources)
        if file.name == records.ASK_TABLE
    }
    folders = {
        Path(),
        output.parent,
        *(each for source in sources for each in (source, *source.parents[:2])),
    }
    pages = {
        page
        for folder in folders
        for above in ("", "*/")
        for page in folder.glob(above + records.ASK_PAGE)
    }
    batches = set() if answers.progress is None else set(answers.progress["batch"])
    found = [
        (page, read[1])
        for page in sorted(pages | filled_in)
        if (read := read_settings(page)) and (read[0] in batches or page in filled_in)
    ]
    return max(found, key=lambda each: each[0].stat().st_mtime, default=None)


def _flags(names: Any) -> str:
    return ", ".join(f"--{name}" for name in names)


def _text_in(path: str) -> str:
    from poe.io.tables.sources import only_source

    text = only_source(path).text().strip()
    if not text or "\0" in text or text.startswith(("%PDF", "{\\rtf")):
        raise ValueError(f"{path} is empty, or is not plain text. Save it as a .txt file.")
    return text
