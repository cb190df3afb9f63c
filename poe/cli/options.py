"""Options that several commands share, and what they turn into."""

import csv
import functools
import inspect
import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import poe
from poe.cli import terminal

if TYPE_CHECKING:
    from poe.answers.comparisons import Comparisons

Result = tuple[dict[str, Any], str]  # What a command prints with --json, and without.

Model = Annotated[
    Path, Argument(metavar="MODEL", help="A model.poe written by fit.", show_default=False)
]
Output = Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder to write to.")]
Dimension = Annotated[
    int | None,
    Option("--dim", metavar="N", help="The number of dimensions. By default the method chooses."),
]
FeatureFiles = Annotated[
    list[str] | None,
    Option(
        "--features",
        metavar="NAME=FILE[:KIND]",
        help="Features of the items: a table, or a folder of pictures, texts or sounds. Repeat it for each kind.",
    ),
]
Encoders = Annotated[
    list[str] | None,
    Option(
        "--encoder",
        metavar="NAME=MODEL",
        help="The pretrained model for those features, by its name on huggingface.co or its folder. For sounds, also "
        "timbre (the default), pitch or rhythm; features with one of these names need no --encoder.",
    ),
]
Names = Annotated[
    Path | None,
    Option(
        metavar="FILE",
        help="Names for integer ids and for the rows of .npy features, one on each line.",
    ),
]
Encoding = Annotated[
    str | None, Option(metavar="NAME", help="Of the text in every table, such as shift_jis.")
]
Seed = Annotated[int, Option(metavar="N", min=0, help="The same seed gives the same result.")]
Jobs = Annotated[int | None, Option(metavar="N", help="How many workers. All cores by default.")]
Device = Annotated[
    str,
    Option(
        "--device",
        metavar="DEVICE",
        help="auto, which takes a GPU for a large study; cpu; cuda or cuda:1; or torch-cpu, to check the GPU's code.",
    ),
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run folds and replicates on this Dask scheduler.")
]


@dataclass(frozen=True)
class Study:
    """Where the answers are, and how to read them. A command that takes a ``study`` gets all these options."""

    answers: Annotated[
        list[Path],
        Argument(
            metavar="ANSWERS...", help="Files of answers, or a folder of them.", show_default=False
        ),
    ]
    kind: Annotated[
        str | None,
        Option(
            help="The question asked: triplet, quadruplet, odd-one-out, most-central, k-of-n or ranking; similarity or "
            "dissimilarity for ratings of pairs; similarity-matrix or dissimilarity-matrix; or labels, for a table "
            "of classes or a taxonomy."
        ),
    ] = None
    columns: Annotated[
        str | None,
        Option(help="ROLE=HEADER,... or, without a header, each column's role in order."),
    ] = None
    coding: Annotated[
        str | None, Option(help="What responses mean, as in 0=left,1=right,2=undecided.")
    ] = None
    names: Names = None
    first_id: Annotated[int | None, Option(metavar="N", help="The id of the first of --names.")] = (
        None
    )
    header: Annotated[
        bool | None,
        Option(
            "--header/--no-header", help="Whether the first row is a header.", show_default=False
        ),
    ] = None
    sheet: Annotated[str | None, Option(help="The worksheet, or the variable of MATLAB or R.")] = (
        None
    )
    encoding: Encoding = None
    where: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMN=A,B",
            help="Keep only these rows, or with COLUMN!=A,B all others. It can be repeated.",
        ),
    ] = None
    swap: Annotated[
        str | None,
        Option(
            metavar="COLUMN=VALUE",
            help="In these rows, the two sides were shown the other way round.",
        ),
    ] = None
    differs_more: Annotated[
        bool,
        Option(
            "--differs-more",
            help="The response is the side that differs more, not the one more alike.",
        ),
    ] = False

    def read(self) -> "Comparisons":
        where, where_not = _conditions("--where", self.where or [])
        parsed = {
            "columns": _parsed("--columns", self.columns),
            "coding": self.coding if self.coding == "item" else _parsed("--coding", self.coding),
            "swap": _conditions("--swap", [self.swap])[0] if self.swap else None,
        }
        given: dict[str, Any] = vars(self) | parsed | {"where": where, "where_not": where_not}
        answers = poe.read_comparisons(given.pop("answers"), **given)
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
            help="triplet, quadruplet, odd-one-out, most-central, k-of-n or ranking. By default as so far, or triplet."
        ),
    ] = None


def with_shared_options(command: Callable[..., Result]) -> Callable[..., None]:
    """Spell out each parameter that is a dataclass as a group of options, add --json, and print the result."""
    # In the help, the options for reading a study come after the command's own.
    own = sorted(
        inspect.signature(command).parameters.values(), key=lambda each: each.name == "study"
    )
    groups: dict[str, Any] = {
        each.name: each.annotation for each in own if is_dataclass(each.annotation)
    }

    @functools.wraps(command)
    def run(as_json: bool, **given: Any) -> None:
        with terminal.session(command.__name__):
            filled = {
                name: group(**{each.name: given.pop(each.name) for each in fields(group)})
                for name, group in groups.items()
            }
            facts, text = command(**filled, **given)
        print(as_json_text(facts) if as_json else text)

    flag = Annotated[bool, Option("--json", help="Print the result as JSON.")]
    listed: list[inspect.Parameter] = []
    for each in own:
        listed += (
            inspect.signature(each.annotation).parameters.values()
            if each.name in groups
            else [each]
        )
    listed.append(
        inspect.Parameter("as_json", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=flag)
    )
    vars(run)["__signature__"] = inspect.Signature(
        [each.replace(kind=inspect.Parameter.KEYWORD_ONLY) for each in listed]
    )
    run.__annotations__ = {each.name: each.annotation for each in listed}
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
    try:
        return name, json.loads({"none": "null"}.get(value.lower(), value.lower()))
    except ValueError:
        return name, value


@contextmanager
def cluster(scheduler: str | None) -> Iterator[None]:
    with ExitStack() as stack:
        if scheduler:
            import joblib

            try:
                from distributed import Client
            except ImportError as error:
                raise ImportError(
                    "--scheduler needs Dask. Run: pip install 'poe-embed[cluster]'"
                ) from error
            stack.enter_context(Client(scheduler, timeout=10))
            stack.enter_context(joblib.parallel_config(backend="dask"))
        yield


def _conditions(option: str, texts: list[str]) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
    """By column, the values that follow = and those that follow !=."""
    equal: dict[str, list[str]] = {}
    unequal: dict[str, list[str]] = {}
    for text in texts:
        column, sign, values = text.partition("=")
        if not sign or (column.endswith("!") and option != "--where"):
            raise ValueError(f"{option} takes COLUMN=VALUE, not {text!r}.")
        chosen = unequal if column.endswith("!") else equal
        chosen.setdefault(column.removesuffix("!").strip(), []).extend(
            next(csv.reader([values.lstrip("=")])) or [""]
        )
    return equal, unequal


def _parsed(option: str, text: str | None) -> Any:
    """A=B,C=D as a mapping, or A,,B as a list."""
    if text is None:
        return None
    parts = [part.strip() for part in next(csv.reader([text]))]
    if option == "--columns" and "=" not in text:
        return [part or None for part in parts]
    if not all("=" in part for part in parts):
        raise ValueError(f"{option} takes a list such as A=B,C=D, not {text!r}.")
    return {
        left.strip(): right.strip() for left, _, right in (part.partition("=") for part in parts)
    }
