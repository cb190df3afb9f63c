"""The pages that MkDocs makes from the code: one for each public name and linked source file."""

import inspect
import json
import re
import runpy
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parents[1]
SOURCE_LINK = re.compile(r"\]\(\.\./([\w/]+\.py)\)")
# It knows which members reference.md makes public.
SURFACE = runpy.run_path(str(ROOT / "tests/surface.py"))
EXPORTED = SURFACE["exported"]()
PUBLIC = {name: EXPORTED[name] for name in sorted(EXPORTED, key=str.lower)}


def section_of(name):
    return "Classes" if inspect.isclass(PUBLIC[name]) else "Functions"


def api_path(name):
    """Each section has a folder, as ``Audit`` and ``audit`` are one file on Windows and macOS."""
    return f"api/{section_of(name).lower()}/{name}.md"


def has_docstring(owner, member):
    """Plain attributes have none, as their class's docstring describes them."""
    value = getattr(owner, member, None)
    is_code = inspect.isroutine(value) or isinstance(value, property)
    return is_code and bool(inspect.getdoc(value))


def api_page(name, listed):
    """The directive that has mkdocstrings describe a name and its listed members."""
    public = PUBLIC[name]
    members = [
        member for owner, _, member in listed if owner == name and has_docstring(public, member)
    ]
    if inspect.isclass(public) and "__call__" in vars(public):
        members.append("__call__")
    options = {
        "members": members or False,
        "merge_init_into_class": "Parameters\n" in public.__doc__,
    }
    return f"::: poe.{name}\n    options: {json.dumps(options)}\n"


def on_config(config):
    reference = config.nav[-1]["Reference"]
    for title in ("Classes", "Functions"):
        pages = [{name: api_path(name)} for name in PUBLIC if section_of(name) == title]
        reference.append({title: pages})


def on_files(files, config):
    listed = sorted(name.rpartition(".") for name in SURFACE["listed"]())
    for name in PUBLIC:
        files.append(File.generated(config, api_path(name), content=api_page(name, listed)))
    pages = [page.read_text(encoding="utf-8") for page in ROOT.glob("docs/*.md")]
    for path in sorted({path for page in pages for path in SOURCE_LINK.findall(page)}):
        if (ROOT / path).exists():  # Otherwise the link stays broken, and fails the build.
            text = f"# {path}\n\n````python\n{(ROOT / path).read_text(encoding='utf-8')}````\n"
            files.append(File.generated(config, f"source/{path}.md", content=text))


def on_page_markdown(markdown, **_):
    return SOURCE_LINK.sub(r"](source/\1.md)", markdown)


def on_page_content(html, **_):
    """Docstrings mark names with Sphinx's roles, which Markdown would show."""
    return re.sub(r":(?:attr|class|func|meth|mod):(?=<code>)", "", html)
