"""The sections [optimization] and [optimization.N], as arguments of `optimize_kl`."""

import re
from collections.abc import Callable, Collection
from typing import Any

from ....base.log import logger
from . import values
from .names import canonical, closest, refusal
from .reading import Sections

MOST_ITERATIONS = 100_000
TOTAL = "total iterations"
_REPEATED = re.compile(r"(\d+)\s*\*(.*)", re.DOTALL)


def _as_directory(text: str) -> str | None:
    if not text:
        raise ValueError("a path or None is needed, got nothing")
    return None if values.is_none(text) else text


def _as_choice(*choices: str) -> Callable[[str], str]:
    def read(text: str) -> str:
        if text.lower() not in choices:
            raise ValueError(f"one of {choices} is needed, got {text!r}")
        return text.lower()

    return read


def _or_none(reader: Callable[[str], object]) -> Callable[[str], object]:
    return lambda text: None if values.is_none(text) else reader(text)


OPTIONS: dict[str, Callable[[str], Any]] = {
    "output directory": _as_directory,
    "save strategy": _as_choice("latest", "all", "last"),
    "plot energy history": values.as_bool,
    "plot minisanity history": values.as_bool,
    "sanity checks": values.as_bool,
    "resume": values.as_bool,
    "device id": str,
    "dtype": _as_choice("float32", "float64"),
    "accelerate": _or_none(values.as_bool),
}
#: How to read an entry of each list, and the entry of a stage without it; None if it is required.
LISTS: dict[str, tuple[Callable[[str], Any], str | None]] = {
    "likelihood energy": (values.as_reference, None),
    "n samples": (values.as_count, None),
    "transitions": (values.as_reference, "None"),
    "kl minimizer": (values.as_reference, "None"),
    "sampling iteration controller": (values.as_reference, "None"),
    "nonlinear sampling minimizer": (values.as_reference, "None"),
    "fresh stochasticity": (values.as_bool, "True"),
    "constants": (values.as_keys, "None"),
    "point estimates": (values.as_keys, "None"),
    "method": (_or_none(_as_choice("mgvi", "geovi", "auto")), "None"),
}
# Older files may have variables of these names, which must not turn into arguments.
_YIELD_TO_VARIABLES = ("method", "accelerate")


def read(section: str, key: str, reader: Callable[[str], Any], text: str) -> Any:
    """Return ``reader(text)``, and name the place in an error."""
    try:
        return reader(text)
    except ValueError as error:
        raise refusal(section, key, str(error)) from None


def _known_entries(
    section: str, entries: dict[str, str], known: Collection[str], variables: set[str]
) -> dict[str, str]:
    found = {}
    for key, text in entries.items():
        if (name := canonical(key)) in known:
            if name in _YIELD_TO_VARIABLES and name in variables:
                logger.warning(
                    f"config file, section [{section}]: {key!r} is not passed to optimize_kl,"
                    " because [DEFAULT] or a placeholder makes it a variable. Rename the variable."
                )
                continue
            found[name] = text.strip()
        elif name in (*LISTS, TOTAL, *OPTIONS) and name not in variables:
            home = "[optimization]" if name in OPTIONS else "a section [optimization.N]"
            raise refusal(section, key, f"this key belongs in {home}")
        elif name not in variables:
            raise refusal(section, key, f"this key is unknown; {closest(name, known)}")
    return found


def _items(text: str) -> list[str]:
    """What stands between the commas, of which some may end the list."""
    items = [item.strip() for item in text.split(",")]
    while len(items) > 1 and not items[-1]:
        items.pop()
    return items


def _expanded(text: str, count: int, reader: Callable[[str], Any]) -> list[str]:
    """One entry for each of `count` iterations."""
    entries: list[str] = []
    items = _items(text)
    if len(items) > 1:
        items = _items(values.unwrapped(",".join(items)))
    for item in items:
        repeated = _REPEATED.fullmatch(values.unwrapped(item))
        times, item = (values.as_count(repeated[1]), repeated[2].strip()) if repeated else (1, item)
        if not item or "\n" in item:
            raise ValueError(f"entries must be separated by single commas, got {text[:60]!r}")
        reader(item := values.untyped(values.unwrapped(item)))
        if count and len(entries) + times > count:
            raise ValueError(f"the list must have at most {TOTAL} = {count} entries, got more")
        entries += [item] * min(times, count)
    if count and not entries:
        raise ValueError(f"the list must have an entry, got {text!r}")
    return entries + entries[-1:] * (count - len(entries))


def stage_number(section: str) -> int | None:
    """The N of [optimization.N], or None for another section."""
    head, dot, tail = section.partition(".")
    if not dot or head.strip().lower() != "optimization":
        return None
    if not re.fullmatch(r"[+-]?\d{1,18}", tail.strip()):
        raise refusal(section, None, f"a stage must be numbered by an integer, got {tail!r}")
    return int(tail)


def is_options(section: str) -> bool:
    """Whether this is [optimization]."""
    return section.lower() == "optimization"


def options_of(sections: Sections, variables: set[str]) -> dict[str, str]:
    """The checked entries of [optimization]."""
    found: dict[str, str] = {}
    for section in filter(is_options, sections):
        for key, text in _known_entries(section, sections[section], OPTIONS, variables).items():
            if key in found:
                raise refusal(section, key, "this key appears twice")
            found[key] = values.unquoted(values.untyped(text))
            read(section, key, OPTIONS[key], found[key])
    return found


def joined(sections: Sections, variables: set[str]) -> dict[str, list[str]]:
    """The lists of all stages in a row, with one checked entry for each iteration."""
    numbered: dict[int, str] = {}
    for section in sections:
        number = stage_number(section)
        if number is not None and numbered.setdefault(number, section) != section:
            raise refusal(section, None, f"its number is that of [{numbered[number]}] too")
    lists: dict[str, list[str]] = {key: [] for key in LISTS}
    for _, section in sorted(numbered.items()):
        entries = _known_entries(section, sections[section], (*LISTS, TOTAL), variables)
        for key in (TOTAL, *(key for key, (_, default) in LISTS.items() if default is None)):
            if key not in entries:
                raise refusal(section, key, "this key is required, but missing")
        text = values.untyped(values.unquoted(entries[TOTAL]))
        count = read(section, TOTAL, values.as_count, text)
        if (total := len(lists["n samples"]) + count) > MOST_ITERATIONS:
            raise refusal(section, TOTAL, f"at most {MOST_ITERATIONS} are allowed, got {total}")
        for key, (reader, default) in LISTS.items():
            try:
                lists[key] += _expanded(entries.get(key, default or ""), count, reader)
            except ValueError as error:
                raise refusal(section, key, str(error)) from None
    if not lists["n samples"]:
        raise ValueError("config file: a section [optimization.N] must have iterations, got none")
    return lists
