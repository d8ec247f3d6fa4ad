"""Every use of a name. Exact names may fill a field; a pattern may only trigger a request."""

import functools
import re

# The exact names, which docs/data.md lists.
CONTROL_NAMES = ("control", "ctrl", "baseline", "original", "holdout")  # by priority
REVENUE_NAMES = ("revenue", "spend", "spent", "amount", "sales", "profit", "gmv")
SUCCESS_NAMES = ("converted", "conversion", "conversions", "orders", "purchases", "retention")

_VARIANT_NOUN = re.compile(r"variant|variation|version|group|arm|bucket")
# The first two labels of a series, and the form of all. A variant outside it may be the control.
_SERIES = (
    ("a", "b", r"[a-z]( \d+)?"),
    ("0", "1", r"\d+"),
    ("false", "true", "false|true"),
    ("c", "t", "c|t"),
)

# The patterns, which match the words of a name, in lower case and joined by spaces.
USER_ID = (
    r"(.* )?(user|visitor|customer|client|player|member|anonymous) ?(pseudo )?(uu)?id"
    r"|user|visitor|customer|u?u?id"
)
IDENTIFIER = r"(.* )?(id|uuid)|.*(?<!to) date"
EXPERIMENT = (
    r"(experiment|exp|(a b |ab ?)?test|feature flag|flag(?=.))( ?(id|key|name|slug|title))?"
)
VISITOR_COUNT = r"(n |num |total |unique )?(visitors|users)"
AVERAGE = r"(.* )?(rate|ratio|avg|average|mean|per|pct|percent|aov|arpu|cvr|ctr)( .*)?"
MONEY = rf"(.* )?({'|'.join(REVENUE_NAMES)}|usd|eur|gbp)( .*)?"
HARM = (
    r"(.* )?(bounce|churn|refund|error|crash|latency|unsubscribe|cancel|complaint|load|wait|ms)"
    r"(s|es|e?d|led|lations?)?( .*)?"
)
PERIOD = r"(.* )?(week|month)s?( .*)?"


def join_words(name: str) -> str:
    """Return the words of `name`, whatever separates them, in lower case and joined by spaces."""
    words = re.findall(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\d_A-Z]*|\d+", name)
    return " ".join(words).casefold()


def matches_name(pattern: str, name: str) -> bool:
    """Return whether the words of `name`, or of its last nested field, match `pattern`."""
    return any(re.fullmatch(pattern, join_words(part)) for part in (name, name.rpartition(".")[2]))


@functools.lru_cache(maxsize=64)  # thousands of experiments may have the same variants
def find_control(variants: tuple[str, ...]) -> str | None:
    """Return the variant whose name plainly makes it the control, if there is one."""
    words = [
        [word for word in join_words(variant).split() if not _VARIANT_NOUN.fullmatch(word)]
        for variant in variants
    ]
    for control_name in CONTROL_NAMES:
        # "Control (A)" also has its position in a series, but "parental control" is a feature.
        is_match = [[word for word in label if len(word) > 1] == [control_name] for label in words]
        if any(is_match):
            return variants[is_match.index(True)] if sum(is_match) == 1 else None
    labels = [" ".join(label) for label in words]
    for first, second, pattern in _SERIES:
        is_series = all(re.fullmatch(pattern, label) for label in labels)
        if is_series and second in labels and labels.count(first) == 1:
            return variants[labels.index(first)]
    return None
