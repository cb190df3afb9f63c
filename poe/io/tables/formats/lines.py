"""One line of a table in text, and its cells."""

import csv

SEPARATORS = {",": "commas", "\t": "tabs", ";": "semicolons", "|": "bars", " ": "spaces"}
QUOTED = r'"(?:[^"]++|"")*+"'
# A line of a table goes on past a line break in a quoted cell.
WHOLE_CELL = rf"(?<![^,;\t|\r\n]){QUOTED}(?![^,;\t|\r\n])"


def split_line(line: str, separator: str) -> list[str]:
    if separator == " ":
        line = line.replace("\t", " ").strip()
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:  # The line is one enormous cell, so it is no header.
        return []
    return [cell.strip() for cell in cells]
