"""What a user should be told about a study that was read."""

from dataclasses import dataclass

from poe.support.notice import Notice


@dataclass(frozen=True)
class RowsLeftOut(Notice):
    """The account says how many rows of the source were used, and why the others were not."""

    source: str
    account: str

    @property
    def text(self) -> str:
        return f"{self.source}: {self.account}"
