"""Options that several commands share, and what they turn into."""

import csv
import functools
import inspect
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields, is_dataclass
from inspect import Parameter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from typer import Argument, Option

import poe
from poe.cli import terminal
from poe.cli.advice import in_flags
from poe.cli.help_groups import ANSWERS, METHOD, READING, RUNNING

if TYPE_CHECKING:
    from poe.answers.comparisons import Comparisons

Result = tuple[dict[str, Any], str]  # What a command prints with --json, and without.

Model = Annotated[
    Path, Argument(metavar="MODEL", help="A model.poe written by fit.", show_default=False)
]
Output = Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder to write to.")]
Dimension = Annotated[
    int | None,
    Option(
        "--dim",
        metavar="N",
        help="The number of dimensions. By default, it is chosen from the answers.",
    ),
]
FeatureFiles = Annotated[
    list[str] | None,
    Option(
        "--features",
        metavar="NAME=FILE[:KIND]",
        help="What is known of each item: a table, or a folder of pictures, texts or sounds. "
        "Features let a map place new items. Repeat this for each set.",
    ),
]
Encoders = Annotated[
    list[str] | None,
    Option(
        "--encoder",
        metavar="NAME=MODEL",
        help="The pretrained model that reads the features called NAME. Give its folder, or "
        "its name on huggingface.co, with @REVISION to pin a commit or tag. For sounds, "
        "MODEL can also be timbre (the default), pitch or rhythm. Features with one of "
        "those three names need no --encoder.",
        rich_help_panel=METHOD,
    ),
]
Names = Annotated[
    Path | None,
    Option(
        metavar="FILE",
        help="The items' names, one on each line. They replace integer ids, and name the "
        "rows of .npy features.",
        rich_help_panel=READING,
    ),
]
Encoding = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="The encoding of the text in every table, such as shift_jis.",
        rich_help_panel=READING,
    ),
]
Seed = Annotated[
    int,
    Option(
        metavar="N", min=0, help="The same seed gives the same result.", rich_help_panel=RUNNING
    ),
]
Jobs = Annotated[
    int | None,
    Option(
        metavar="N",
        help="How many cores to use. By default, all are used.",
        rich_help_panel=RUNNING,
    ),
]
Device = Annotated[
    str,
    Option(
        "--device",
        metavar="DEVICE",
        help="Where to compute: auto, cpu, cuda, or one GPU such as cuda:1. auto takes a GPU "
        "for a large study. torch-cpu checks the GPU's code on a CPU.",
        rich_help_panel=RUNNING,
    ),
]
Keep = Annotated[
    float,
    Option(
        metavar="SHARE",
        min=0,
        max=1,
        help="For a catalogue and linear or cosine kernels, how much of the vectors' own "
        "distances to mix in.",
    ),
]
Scheduler = Annotated[
    str | None,
    Option(
        metavar="ADDRESS",
        help="Run folds and replicates on this Dask scheduler.",
        rich_help_panel=RUNNING,
    ),
]


@dataclass(frozen=True)
class Study:
    """Where the answers are, and how to read them.

    A command that takes a ``study`` gets all these options.
    """

    answers: Annotated[
        list[Path],
        Argument(
            metavar="ANSWERS...", help="Files of answers, or a folder of them.", show_default=False
        ),
    ]
    kind: Annotated[
        str | None,
        Option(
            metavar="KIND",
            help="The question that was asked: triplet, quadruplet, odd-one-out, most-central, "
            "k-of-n or ranking. For ratings of pairs, give similarity or dissimilarity. For "
            "a matrix, give similarity-matrix or dissimilarity-matrix. For a table of "
            "classes or a taxonomy, give labels.",
            rich_help_panel=READING,
        ),
    ] = None
    columns: Annotated[
        str | None,
        Option(
            metavar="ROLE=HEADER,...",
            help="Which column has which role, as in anchor=Target,closer=Chosen,farther=Other. "
            "Without a header, list the roles in order.",
            rich_help_panel=READING,
        ),
    ] = None
    coding: Annotated[
        str | None,
        Option(
            metavar="VALUE=MEANING,...",
            help="What the responses mean, as in 0=left,1=right,2=undecided.",
            rich_help_panel=READING,
        ),
    ] = None
    names: Names = None
    first_id: Annotated[
        int | None,
        Option(metavar="N", help="The id of the first name in --names.", rich_help_panel=READING),
    ] = None
    header: Annotated[
        bool | None,
        Option(
            "--header/--no-header",
            help="Say whether the first row is a header.",
            show_default=False,
            rich_help_panel=READING,
        ),
    ] = None
    sheet: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="The worksheet to read, or the variable in a file from MATLAB or R.",
            rich_help_panel=READING,
        ),
    ] = None
    encoding: Encoding = None
    where: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMN=A,B",
            help="Keep only the rows with one of these values. COLUMN!=A,B keeps all the others. "
            "You can repeat this.",
            rich_help_panel=ANSWERS,
        ),
    ] = None
    swap: Annotated[
        str | None,
        Option(
            metavar="COLUMN=VALUE",
            help="In these rows, the two sides were shown the other way round.",
            rich_help_panel=READING,
        ),
    ] = None
    differs_more: Annotated[
        bool,
        Option(
            "--differs-more",
            help="The response is the side that differs more, not the one more alike.",
            rich_help_panel=READING,
        ),
    ] = False

    def read(self) -> "Comparisons":
        where = _conditions("--where", self.where or [])
        answers = poe.read_comparisons(
            self.answers,
            kind=self.kind,
            columns=_parsed("--columns", self.columns),
            coding=self.coding if self.coding == "item" else _parsed("--coding", self.coding),
            names=self.names,
            first_id=self.first_id,
            header=self.header,
            sheet=self.sheet,
            encoding=self.encoding,
            where=where.equal,
            where_not=where.unequal,
            swap=_conditions("--swap", [self.swap]).equal if self.swap else None,
            differs_more=self.differs_more,
        )
        answers = answers.annotated(reading=in_flags(answers.reading, "fit"))
        terminal.say(answers.reading)
        return answers


@dataclass(frozen=True)
class StudySoFar(Study):
    """A study that may have no answers yet."""

    answers: Annotated[
        list[Path] | None,
        Argument(
            metavar="[ANSWERS]...", help="The answers so far, if there are any.", show_default=False
        ),
    ] = None  # type: ignore[assignment]
    kind: Annotated[
        str | None,
        Option(
            metavar="KIND",
            help="The question to ask: triplet, quadruplet, odd-one-out, most-central, k-of-n or "
            "ranking. By default, it is the same as so far, or triplet at first.",
        ),
    ] = None


_JSON_FLAG = Parameter(
    "as_json",
    Parameter.KEYWORD_ONLY,
    default=False,
    annotation=Annotated[
        bool, Option("--json", help="Print the result as JSON.", rich_help_panel=RUNNING)
    ],
)


def with_shared_options(command: Callable[..., Result]) -> Callable[..., None]:
    """The command as typer runs it, with --json added and its result printed.

    Each parameter that is a dataclass is spelt out as a group of options.
    """
    parameters = list(inspect.signature(command).parameters.values())
    # Within each group of the help, the options for reading a study come after the command's own.
    parameters.sort(key=lambda parameter: parameter.name == "study")
    groups = {}
    spelt_out: list[Parameter] = []
    for parameter in parameters:
        group = parameter.annotation
        if isinstance(group, type) and is_dataclass(group):
            groups[parameter.name] = group
            spelt_out += inspect.signature(group).parameters.values()
        else:
            spelt_out.append(parameter)
    spelt_out.append(_JSON_FLAG)

    @functools.wraps(command)
    def run(as_json: bool, **values: Any) -> None:
        with terminal.session(command.__name__):
            grouped = {}
            for name, group in groups.items():
                members = {field.name: values.pop(field.name) for field in fields(group)}
                grouped[name] = group(**members)
            facts, text = command(**grouped, **values)
        print(as_json_text(facts) if as_json else text)

    by_keyword = [parameter.replace(kind=Parameter.KEYWORD_ONLY) for parameter in spelt_out]
    vars(run)["__signature__"] = inspect.Signature(by_keyword)
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in spelt_out}
    return run


def as_json_text(facts: Any) -> str:
    """Strict JSON, in which what is not a number is null."""
    loose = json.dumps(facts, default=lambda value: value.tolist())
    return json.dumps(json.loads(loose, parse_constant=lambda _: None), indent=2)


def setting(text: str) -> tuple[str, Any]:
    """NAME=VALUE, where the value is a number, true, false, none or a word."""
    name, equals, value = text.partition("=")
    if not equals:
        raise ValueError(f"--set takes NAME=VALUE, not {text!r}.")
    if value.lower() == "none":
        return name, None
    try:
        return name, json.loads(value.lower())
    except ValueError:
        return name, value


@contextmanager
def cluster(scheduler: str | None) -> Iterator[None]:
    """Run joblib's work on this Dask scheduler, if there is one."""
    if not scheduler:
        yield
        return

    import joblib

    try:
        from distributed import Client
    except ImportError as error:
        raise ImportError(
            "--scheduler needs Dask. Run: pip install 'poe-embed[cluster]'"
        ) from error
    with Client(scheduler, timeout=10), joblib.parallel_config(backend="dask"):
        yield


class _Conditions(NamedTuple):
    """By column, the values that follow = and those that follow !=."""

    equal: dict[str, list[str]]
    unequal: dict[str, list[str]]


def _conditions(option: str, texts: list[str]) -> _Conditions:
    conditions = _Conditions({}, {})
    for text in texts:
        left, equals, right = text.partition("=")
        is_negated = left.endswith("!")
        if not equals or (is_negated and option != "--where"):
            raise ValueError(f"{option} takes COLUMN=VALUE, not {text!r}.")
        column = left.removesuffix("!").strip()
        values = _split(right.lstrip("=")) or [""]
        by_column = conditions.unequal if is_negated else conditions.equal
        by_column.setdefault(column, []).extend(values)
    return conditions


def _parsed(option: str, text: str | None) -> Any:
    """A=B,C=D as a mapping, or A,,B as a list."""
    if text is None:
        return None
    entries = [entry.strip() for entry in _split(text)]
    if option == "--columns" and "=" not in text:
        return [entry or None for entry in entries]
    mapping = {}
    for entry in entries:
        key, equals, value = entry.partition("=")
        if not equals:
            raise ValueError(f"{option} takes a list such as A=B,C=D, not {text!r}.")
        mapping[key.strip()] = value.strip()
    return mapping


def _split(text: str) -> list[str]:
    """At its commas, except those in quotes."""
    return next(csv.reader([text]))
