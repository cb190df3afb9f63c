"""The command that lists an item's nearest neighbours."""

from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, cast

from typer import Argument, Option

from poe.cli import saved, terminal
from poe.cli.features import read_new
from poe.cli.options import Encoding, FeatureFiles, Keep, Model, Names, Result
from poe.study.methods import method_of

if TYPE_CHECKING:
    import pandas as pd

    from poe import Bootstrap
    from poe.cli.features import Tables
    from poe.fitting.feature_estimator import FeatureEstimator
    from poe.fitting.fit import Fit


def neighbors(
    model: Model,
    item: Annotated[
        str | None,
        Argument(
            metavar="[ITEM]",
            help="An item's name. With --features, all of theirs by default.",
            show_default=False,
        ),
    ] = None,
    count: Annotated[int, Option(metavar="N", help="How many neighbours to list.")] = 10,
    features: FeatureFiles = None,
    names: Names = None,
    encoding: Encoding = None,
    among: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=FILE",
            help="Search a catalogue with these features, instead of the known items.",
        ),
    ] = None,
    keep: Keep = 0.5,
) -> Result:
    """List the known items nearest to one, which may be new if --features describes it.

    A neighbour's support is the chance that it truly belongs in the list. It comes from the
    regions in bootstrap.poe, if that is beside the model.
    """
    from poe.fitting.placing.placer import only_item
    from poe.report.terminal_text import as_table

    fit = saved.load_fit(model)
    if item is None and not features:
        raise ValueError("Name an item, or give new ones with --features.")
    queries = read_new(features, fit, model, names, encoding=encoding) if features else {}
    if queries and item is not None:
        queries = only_item(queries, item)

    if among:
        catalogue = read_new(among, fit, model, names, encoding=encoding)
        table = _in_catalogue(fit, item, queries, catalogue, count, keep)
        return {"item": item, "neighbors": table.to_dict("records")}, as_table(table)

    regions = saved.load_regions(model, fit)
    if features:
        table = _near_new_items(fit, regions, queries, count)
        return _with_doubts(fit, item, table, table["neighbor"], _lists_all(fit, table["item"]))
    table = _near_known_item(fit, regions, item, count)
    return _with_doubts(fit, item, table, table["item"], _lists_all(fit, [item] * len(table)))


def _in_catalogue(
    fit: "Fit", item: str | None, queries: "Tables", catalogue: "Tables", count: int, keep: float
) -> "pd.DataFrame":
    """An item without features is one of the catalogue's, or else one that the model can place."""
    from poe.answers import naming
    from poe.fitting.placing.catalogue import Entries, nearest_among

    if queries:
        return _model_with_features(fit).neighbors_of(queries, count, among=catalogue, keep=keep)
    entries = Entries.of(fit.placer, catalogue)
    wanted = naming.as_array([item])
    listed = entries.names.to_numpy()
    [position] = naming.find(wanted, listed)
    if position < 0 and fit.map.can_place(wanted).all():
        query = Entries.known(fit.map, wanted)
    else:
        query = entries[naming.locate(wanted, listed, "an item of the catalogue or of the model")]
    return nearest_among(fit.map, query, entries, count, keep)


def _near_known_item(
    fit: "Fit", regions: "Bootstrap | None", item: str | None, count: int
) -> "pd.DataFrame":
    from poe.fitting.estimator import model_of

    table = regions.neighbors(item, count) if regions else model_of(fit).neighbors(item, count)
    n_expected = min(count, len(fit.items) - 1)
    if fit.groups is not None and 0 < len(table) < n_expected:
        terminal.say(f"No answer links {item!r} to any item but these.")
    return table


def _near_new_items(
    fit: "Fit", regions: "Bootstrap | None", queries: "Tables", count: int
) -> "pd.DataFrame":
    import pandas as pd

    from poe.fitting.placing.placer import alike_groups

    model = _model_with_features(fit)
    by_group = [model.neighbors_of(group, count) for group in alike_groups(queries)]
    table = pd.concat(by_group, ignore_index=True)
    if regions and not method_of(fit).is_from_features:
        _set_support(table, regions, queries, count)
    return table


def _model_with_features(fit: "Fit") -> "FeatureEstimator":
    """``read_new`` has refused a fit without them."""
    from poe.fitting.estimator import model_of

    return cast("FeatureEstimator", model_of(fit))


def _set_support(
    table: "pd.DataFrame", regions: "Bootstrap", queries: "Tables", count: int
) -> None:
    """Give the neighbours of new items the support that draws of the whole map give them."""
    from poe.answers import naming

    items = table["item"].unique()
    new_items = items[naming.find(naming.as_array(items), regions.items) < 0]
    if not len(new_items):
        return
    new_features = {}
    for view, features in queries.items():
        is_new = features.index.isin(new_items)
        if is_new.any():
            new_features[view] = features[is_new]
    regions = regions.with_features(new_features)
    for item in new_items:
        support = regions.neighbors(item, count)["support"]
        table.loc[table["item"] == item, "support"] = support.to_numpy()


def _lists_all(fit: "Fit", asked: Iterable[object]) -> bool:
    """Whether no list leaves out a possible neighbour. ``asked`` has the item of each row."""
    from poe.answers import naming

    lengths = Counter(asked)
    positions = naming.find(naming.as_array(list(lengths)), fit.items)
    for position, length in zip(positions, lengths.values()):
        n_possible = len(fit.items)
        if position >= 0:
            n_possible -= 1 + fit.map.are_unlinked([position]).sum()
        if length < n_possible:
            return False
    return True


def _with_doubts(
    fit: "Fit", item: str | None, table: "pd.DataFrame", neighbours: "pd.Series", lists_all: bool
) -> Result:
    """Mark the neighbours whose places are uncertain, and warn if the item's own is.

    In a list of all the items, every support is 1, so only the JSON has it.
    """
    from poe.report.terminal_text import as_table

    uncertain = fit.items[fit.uncertain_mask]
    is_uncertain = neighbours.isin(uncertain)
    facts = {
        "item": item,
        "neighbors": table.to_dict("records"),
        "few_answers": is_uncertain.tolist(),
    }
    if table.empty:
        return facts, f"No answer links {item!r} to another item, so it has no neighbours."
    if item is not None and item in map(str, uncertain):
        terminal.say(
            f"Warning: the place of {item!r} is uncertain, so do not trust its neighbours."
        )
    if lists_all:
        table = table.drop(columns="support", errors="ignore")
    if is_uncertain.any():
        table = table.assign(note=is_uncertain.map({True: "uncertain", False: ""}))
    return facts, as_table(table)
