"""Users' text, made safe to show."""

import re

# All control characters but tab and new line, and those that break a line or turn the direction of
# what follows.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ufffe\uffff]")


def harmless(text: str) -> str:
    """With control characters spelt out, as in ``\\x1b``.

    A terminal would obey them, and an SVG may not hold them.
    """
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)
