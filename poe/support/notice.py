"""What a user should be told, as a record. Code looks at its kind, and never at its words."""

from dataclasses import dataclass
from typing import ClassVar

from poe.support.advice import Advice
from poe.support.checks import AdvisingWarning, DataWarning, warn


class Notice:
    """Each subclass is one kind of finding. It holds the figures, and it alone words them."""

    category: ClassVar[type[AdvisingWarning]] = DataWarning

    @property
    def text(self) -> str:
        raise NotImplementedError

    def warn(self) -> None:
        """Give it as a warning, from which :func:`notice_of` gets it back."""
        message = _Message(self.text)
        message.notice = self
        warn(message, self.category)


class _Message(Advice):
    notice: Notice


@dataclass(frozen=True)
class Remark(Notice):
    """Any other warning, of which only the words are known."""

    words: str

    @property
    def text(self) -> str:
        return self.words


def notice_of(warning: Warning | str) -> Notice:
    """The record behind a warning that was caught."""
    message = warning.words if isinstance(warning, AdvisingWarning) else str(warning)
    return message.notice if isinstance(message, _Message) else Remark(message)
