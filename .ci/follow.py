"""Run the commands and the Python code of some pages of the manual, in the current folder."""

import re
import subprocess
import sys
from pathlib import Path

CODE_BLOCK = re.compile(r"(?s)```(python|console)\n(.*?)```")

for page in sys.argv[1:]:
    for language, code in CODE_BLOCK.findall(Path(page).read_text(encoding="utf-8")):
        interpreter = [sys.executable] if language == "python" else ["bash", "-e"]
        subprocess.run([*interpreter, "-c", code], check=True, stdout=subprocess.DEVNULL)
