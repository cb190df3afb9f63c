"""The groups in which --help lists a command's options.

An option names its group with typer's ``rich_help_panel``. Those that name none are the ones that
most people need, and they come first. Typer itself shows groups only in rich's boxes, and
this help is plain text.
"""

from typing import Any

from typer.core import TyperCommand

MAIN = "Main options"
READING = "If your files are not read as you meant"
ANSWERS = "Which answers to use"
METHOD = "More about the method"
DESIGN = "More about the questions"
PAGE = "The page that raters see"
ANALYSIS = "More results"
LOOK = "More about the map"
PAPER = "A figure for a paper"
RUNNING = "How the command runs"
_IN_ORDER = (MAIN, READING, ANSWERS, METHOD, DESIGN, PAGE, ANALYSIS, LOOK, PAPER, RUNNING)

_ARGUMENTS = "Arguments"
_MOST_IN_ONE_LIST = 10  # Options. So few are read more quickly without headings.


class GroupedCommand(TyperCommand):
    # The types of these parameters come from click, or from newer typer's private copy of it.
    def format_options(self, ctx: Any, formatter: Any) -> None:
        if len(self.params) <= _MOST_IN_ONE_LIST:
            super().format_options(ctx, formatter)
            return

        rows: dict[str, list[tuple[str, str]]] = {title: [] for title in (_ARGUMENTS, *_IN_ORDER)}
        for parameter in self.get_params(ctx):
            if row := parameter.get_help_record(ctx):
                rows[self._group_of(parameter)].append(row)
        for title, group in rows.items():
            if group:
                with formatter.section(title):
                    formatter.write_dl(group)

    def _group_of(self, parameter: Any) -> str:
        if parameter.param_type_name == "argument":
            return _ARGUMENTS
        is_help_itself = parameter not in self.params
        return RUNNING if is_help_itself else parameter.rich_help_panel or MAIN
