"""Messages that carry the names of their settings, so that the command can name its flags."""

import re
from typing import Any, NamedTuple

_FIELD = re.compile(r"\{(\w+(?:=[^{}]*)?)\}")
_UNQUOTED = re.compile(r"|True|False|None|-?\d+(\.\d*)?(e-?\d+)?")
_CLASSES = {
    "method='ordinal'": "OrdinalEmbedding",
    "method='soft-poe'": "POE(beta='auto')",
    "method='mlds'": "DifferenceScale",
    "method='mkpoe'": "MKPOE",
}


class Phrase(NamedTuple):
    """Plain words, or with a ``setting``, a mention of it."""

    in_python: str
    # For a setting, only its value: None without a value, and "" for one yet to be chosen.
    in_command: str | None
    setting: str = ""


class Advice(str):
    """A message in Python's words.

    Join it with +, since an f-string or ``join`` keeps only the text.
    """

    parts: tuple[Phrase, ...]

    def __new__(cls, *pieces: str | Phrase) -> "Advice":
        parts: list[Phrase] = []
        for piece in pieces:
            if isinstance(piece, Phrase):
                parts.append(piece)
            elif isinstance(piece, Advice):
                parts += piece.parts
            else:
                parts.append(Phrase(piece, piece))
        self = super().__new__(cls, "".join(part.in_python for part in parts))
        self.parts = tuple(parts)
        return self

    def __add__(self, other: str) -> "Advice":
        return Advice(self, other)

    def __radd__(self, other: str) -> "Advice":
        return Advice(other, self)

    def __str__(self) -> "Advice":
        return self  # So str(error) keeps the parts too.


def advice(template: str, **values: Any) -> Advice:
    """``{name}`` is a setting, ``{name=value}`` one with a value, and ``{name=}`` one whose value
    the user chooses.

    A keyword gives a setting its value. The template must be our own text: add the user's with +.

    Examples
    --------
    >>> advice("Raise {max_iter}, or try {solver} with {cap=tight}.", solver="scs")
    "Raise max_iter, or try solver='scs' with cap='tight'."
    """
    # Splitting gives plain text and fields in turn.
    pieces = [
        _mention(piece, values) if number % 2 else piece
        for number, piece in enumerate(_FIELD.split(template))
    ]
    return Advice(*pieces)


def worded(in_python: str, in_command: str) -> Advice:
    """For the few words that differ by more than the name of a setting."""
    return Advice(Phrase(in_python, in_command))


def _mention(field: str, values: dict[str, Any]) -> Phrase:
    name, equals, text = field.partition("=")
    if equals:
        is_word = not _UNQUOTED.fullmatch(text)
    elif name in values:
        text = str(values[name])
        is_word = isinstance(values[name], str)
    else:
        return Phrase(name, None, name)
    in_python = f"{name}={text!r}" if is_word else f"{name}={text}"
    return Phrase(_CLASSES.get(in_python, in_python), text, name)
