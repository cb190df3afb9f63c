"""What the words in a column's title suggest, where no layout knows the whole title."""

import re

from poe.io.tables.table import word

_CHOICE = re.compile(
    r"resp(onses?)?|ans(wers?)?|choices?|chosen?|select(ed|ion)|winner|keys?(press(ed)?)?|button"
    r"|click(ed|s)?|pick(ed)?|vote|eval|prefer(red|ence)|pref|decision|judge?ment|odd"
    r"|antwort|r[eé]ponse|risposta|respuesta"
)
# Machine learning's words for whether a row holds as written, and for by how much.
_HOLDING = re.compile(r"sign|agrees?|holds?|satisfied")
_REVERSAL = re.compile(r"violated|flip(ped)?|swap(ped)?|switched|reversed?|invert(ed)?")
_LABEL = re.compile(rf"labels?|y|verdict|{_HOLDING.pattern}|{_REVERSAL.pattern}")
_ARRANGEMENT = re.compile(r"order|mapping")
_DIFFICULTY = re.compile(r"(semi)?hard|easy|difficult(y)?|level")
_MARGIN = re.compile(r"targets?|scores?|diff(erence)?|delta|gap|margins?|logits?")
_ONE_ITEM = re.compile(r"anchor|query|pos(itive)?s?|neg(ative)?s?|closer|farther|z")
_OTHER_MATTER = re.compile(
    r"time|rt|ms|start(ed)?|duration|latency|conf(idence)?|count|n|type|mode|device"
    r"|class|category|group|condition|block|age"
)
_ACCURACY = re.compile(r"(in|is)?corr(ect)?(ans(wer)?)?|acc(uracy)?|truth|true|ideal")
_RATER = re.compile(
    r"rater|participant|subject|subj|worker|annotator|observer|respondent|judge|listener|user"
)


def words_of(title: str) -> set[str]:
    """It is cut at punctuation, digits and capitals, so "keyResp_2" holds "key" and "resp"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", title)
    return set(re.findall(r"[^\W\d_]+", spaced.casefold()))


def is_about_choice(title: str) -> bool:
    return _has(title, _CHOICE) and not (_has(title, _OTHER_MATTER) or _has(title, _ARRANGEMENT))


def is_about_label(title: str) -> bool:
    """A column without a title may be a label too."""
    return not title or (_has(title, _LABEL) and _is_about_row(title))


def truth_that_reverses(title: str) -> bool | None:
    """True for a title such as "swapped", False for one such as "holds", and otherwise None."""
    if not _is_about_row(title) or _has(title, _REVERSAL) == _has(title, _HOLDING):
        return None
    return _has(title, _REVERSAL)


def may_be_label(title: str) -> bool:
    """Nothing rules it out. A pair that wins in easy rows may well lose in hard ones."""
    return not any(_has(title, pattern) for pattern in (_ONE_ITEM, _OTHER_MATTER, _DIFFICULTY))


def is_about_margin(title: str) -> bool:
    return _has(title, _MARGIN) and _is_about_row(title)


def is_about_accuracy(title: str) -> bool:
    return _has(title, _ACCURACY)


def is_about_rater(title: str) -> bool:
    """Whether it may say who answered, and not merely something about them."""
    words = words_of(title)
    return _has(title, _RATER) and (len(words) == 1 or bool(words & {"id", "code", "name", "no"}))


def kind_of_rating(title: str) -> str | None:
    if "dissim" in word(title) or words_of(title) & {"distance", "distances", "dist"}:
        return "dissimilarity"
    if "simil" in word(title) or words_of(title) & {"sim", "relatedness"}:
        return "similarity"
    return None


def _is_about_row(title: str) -> bool:
    return not any(_has(title, pattern) for pattern in (_ONE_ITEM, _OTHER_MATTER, _ARRANGEMENT))


def _has(title: str, pattern: re.Pattern[str]) -> bool:
    return any(map(pattern.fullmatch, words_of(title)))
