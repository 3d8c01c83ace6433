"""Looking up the names in a config file, and short errors about them."""

import difflib
import functools
import itertools
import re
from collections.abc import Collection, Iterable

MOST_NESTING = 32
_MOST_CANDIDATES = 1000


def abridged(text: str, width: int = 80) -> str:
    """The text, without its middle if it is too long for a message."""
    return text if len(text) <= width else f"{text[: width // 2]}…{text[-(width // 2) :]}"


def refusal(section: str, key: str | None, problem: str) -> ValueError:
    """The error for something in a config file."""
    place = f"section [{abridged(section)}]" + ("" if key is None else f", key {abridged(key)!r}")
    return ValueError(f"config file, {place}: {abridged(problem, 400)}")


def canonical(key: str) -> str:
    """A key of the grammar, whichever letter case and separators it was typed with."""
    return " ".join(re.split(r"[\s_-]+", key.strip().lower()))


def closest(name: str, known: Iterable[str]) -> str:
    """The end of an error message about an unknown name."""
    # difflib's time is quadratic in the length of a name.
    names = sorted(abridged(str(other)) for other in itertools.islice(known, _MOST_CANDIDATES))
    close = difflib.get_close_matches(abridged(name), names, n=1)
    return f"did you mean {close[0]!r}?" if close else f"there are {names[:20]}"


class Names:
    """Finds names among the `known` ones, each in constant time."""

    def __init__(self, known: Collection[str]) -> None:
        self._known = known

    @functools.cached_property
    def _by_folded(self) -> dict[str, str | None]:
        found: dict[str, str | None] = {}
        for name in self._known:
            folded = str(name).casefold()
            found[folded] = None if folded in found else name
        return found

    def find(self, name: str) -> str | None:
        """The entry that is `name`, or else the only one that differs in case alone."""
        return name if name in self._known else self._by_folded.get(name.casefold())

    def section(self, name: str, section: str, key: str | None) -> str:
        """Find a section's name for the place that refers to it, or refuse that place."""
        if (found := self.find(name)) is None:
            hint = closest(name, self._known)
            raise refusal(section, key, f"there is no section [{abridged(name)}]; {hint}")
        return found


def check_depth(section: str, key: str, path: tuple[str, ...], target: str) -> None:
    """Refuse to follow a reference that closes a cycle, or that nests too deeply."""
    if target in path:
        raise refusal(section, key, f"the references form a cycle, {' -> '.join((*path, target))}")
    if len(path) >= MOST_NESTING:
        raise refusal(section, key, f"references may nest {MOST_NESTING} deep, got more")
