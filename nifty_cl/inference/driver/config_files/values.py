"""The values of a config file: numbers, truth values, typed arguments and references."""

import configparser
import re
from collections.abc import Callable
from typing import Any, NamedTuple

_TRUTH = configparser.ConfigParser.BOOLEAN_STATES
_QUOTES = ('""', "''", "“”")
_LIST_QUOTES = (*_QUOTES, "‘’", "„“", "””", "«»", "``")
_OPEN_QUOTE = re.compile(rf"[\[({{\s]*+[{''.join(pair[0] for pair in _LIST_QUOTES)}]")


class Reference(NamedTuple):
    """``*name``: what the section of that name builds."""

    section: str


def as_bool(text: str) -> bool:
    """A truth value."""
    if (value := _TRUTH.get(text.strip().lower())) is None:
        raise ValueError(f"a bool must be one of {list(_TRUTH)}, got {text!r}")
    return value


def as_int(text: str) -> int:
    """A whole number, which may be written as ``1e3`` or ``2.0``."""
    try:
        return int(text)
    except ValueError:
        try:
            if (number := float(text)).is_integer() and len(text.partition(".")[2].strip()) != 3:
                return int(number)  # In some countries, 1.000 is a thousand.
        except ValueError:
            pass
    raise ValueError(f"an integer is needed, got {text!r}")


def as_count(text: str) -> int:
    """A whole number that is not negative."""
    if (number := as_int(text)) < 0:
        raise ValueError(f"a count cannot be negative, got {number}")
    return number


def _as_float(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"a float such as 1.5 is needed, got {text!r}") from None


def is_none(text: str) -> bool:
    """Whether the text says None."""
    return text.strip().lower() == "none"


def unquoted(text: str) -> str:
    """The text without a pair of quotes around it."""
    return text[1:-1] if len(text) > 1 and text[0] + text[-1] in _QUOTES else text


def unwrapped(text: str) -> str:
    """A list or a part of it, without quotes around all of it. Those in ``"a" + "b"`` stay."""
    for _ in range(3):  # as in Python's triple quotes
        inner = text[1:-1]
        if len(text) < 2 or text[0] + text[-1] not in _LIST_QUOTES:
            break
        if re.search(rf"{text[-1]}\s*+[,+]", inner):
            break
        text = inner.strip()
    return text


def as_reference(text: str) -> Reference | None:
    """``*name`` or None."""
    if is_none(text):
        return None
    if not text.startswith("*"):
        raise ValueError(f"None or *name of a section is needed, got {text!r}")
    return Reference(text[1:].strip())


def as_keys(text: str) -> Reference | list[str] | None:
    """Latent keys joined by ``+``, a section that builds a list of them, or None."""
    if is_none(text) or text.startswith("*"):
        return as_reference(text)
    keys = [unwrapped(key.strip()) for key in text.split("+")]
    if quoted := next(filter(_OPEN_QUOTE.match, keys), None):
        raise ValueError(
            "quotes may stand around a key, an entry or the whole list. Write a + b for two keys"
            f" at once, and a, b for one after the other, got {quoted!r}"
        )
    return keys


_TYPES: dict[str, Callable[[str], Any]] = {
    "int": as_int,
    "float": _as_float,
    "bool": as_bool,
    "str": str,
    "none": lambda text: None,
}


def untyped(text: str) -> str:
    """The value of a key whose type is known, without a needless ``type ::``."""
    kind, separator, rest = text.partition("::")
    kind = kind.strip().lower()
    return (
        text if not separator or kind not in _TYPES else "None" if kind == "none" else rest.strip()
    )


def as_argument(text: str) -> Any:
    """A builder's argument: ``type :: value``, ``*name``, or else text, which keeps its quotes."""
    if untyped(inner := unquoted(text)) != inner:
        text = inner
    kind, separator, rest = (part.strip() for part in text.partition("::"))
    if separator and kind.lower() in _TYPES:
        return _TYPES[kind.lower()](rest)
    if separator and kind.isidentifier() and " ::" in text:
        raise ValueError(f"the type before :: must be int, float, bool, str or None, got {kind!r}")
    return as_reference(text) if text.startswith("*") else text
