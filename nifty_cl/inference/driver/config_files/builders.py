"""The sections that describe objects, and building those."""

import inspect
import pkgutil
from collections.abc import Callable, Mapping
from typing import Any

from .names import Names, canonical, check_depth, closest, refusal
from .reading import Sections
from .stages import read
from .values import Reference, as_argument

MOST_BUILDS = 10_000
_FUNCTION_KEY = "custom function"


class Builders:
    """Builds sections, with `functions` by section name or with a section's custom function."""

    def __init__(self, sections: Sections, functions: Mapping[str, Callable[..., Any]]) -> None:
        self._sections, self._functions = sections, functions
        self._found, self._function_names = Names(sections).section, Names(functions)
        self._build_counts: dict[str, int] = {}

    def _arguments(self, section: str) -> dict[str, Any]:
        entries = self._sections[section].items()
        own = ((key, text) for key, text in entries if canonical(key) != _FUNCTION_KEY)
        return {key: read(section, key, as_argument, text.strip()) for key, text in own}

    def _count_builds(self, path: tuple[str, ...]) -> int:
        section = path[-1]
        if section not in self._build_counts:
            count = 1
            for key, value in self._arguments(section).items():
                if isinstance(value, Reference):
                    check_depth(
                        section, key, path, target := self._found(value.section, section, key)
                    )
                    if (count := count + self._count_builds((*path, target))) > MOST_BUILDS:
                        raise refusal(section, key, f"it builds more than {MOST_BUILDS} objects")
            self._build_counts[section] = count
        return self._build_counts[section]

    def check(self, name: str, section: str, key: str | None) -> str:
        """Check all that building `name` reads, for the place that asks. Returns its section."""
        self._count_builds((target := self._found(name, section, key),))
        return target

    def _function(self, section: str) -> Callable[..., Any]:
        for key, text in self._sections[section].items():
            if canonical(key) == _FUNCTION_KEY:
                try:
                    function = pkgutil.resolve_name(text.strip())
                except (ImportError, AttributeError, ValueError) as error:
                    raise refusal(section, key, f"{text!r} cannot be imported: {error}") from None
                break
        else:
            if (name := self._function_names.find(section)) is None:
                raise refusal(
                    section,
                    None,
                    f"it needs the key {_FUNCTION_KEY!r} or an entry in builders;"
                    f" {closest(section, self._functions)}",
                )
            function = self._functions[name]
        if not callable(function):
            raise refusal(section, None, f"its builder must be a function, got {function!r}")
        return function

    def build(self, section: str, path: tuple[str, ...] = ()) -> Any:
        """Build a section that has passed `check`."""
        function = self._function(section)
        arguments = self._arguments(section)
        keywords = _keywords(section, function, arguments)
        for key, value in arguments.items():
            if isinstance(value, Reference):
                target = self._found(value.section, section, key)
                check_depth(section, key, (*path, section), target)
                arguments[key] = self.build(target, (*path, section))
        try:
            return function(**{keywords[key]: value for key, value in arguments.items()})
        except Exception as error:
            error.add_note(f"This happened in building the section [{section}] of the config file.")
            raise


def _keywords(section: str, function: Any, arguments: dict[str, Any]) -> dict[str, str]:
    """The function's parameter for each key."""
    keywords = {key: key.replace(" ", "_") for key in arguments}
    try:
        signature = inspect.signature(function)
    except ValueError:  # Some built-in functions do not tell.
        return keywords
    parameters = signature.parameters
    if all(parameter.kind != parameter.VAR_KEYWORD for parameter in parameters.values()):
        for key, word in keywords.items():
            if (found := Names(parameters).find(word)) is None:
                raise refusal(section, key, f"this key is unknown; {closest(word, parameters)}")
            keywords[key] = found
    if len(set(keywords.values())) < len(keywords):
        raise refusal(section, None, f"two of its keys name one argument, among {list(keywords)}")
    try:
        signature.bind(**dict.fromkeys(keywords.values()))
    except TypeError as error:
        raise refusal(section, None, f"its keys do not fit its builder: {error}") from None
    return keywords
