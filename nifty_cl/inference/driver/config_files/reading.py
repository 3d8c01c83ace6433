"""From the bytes of an INI file, however it was saved, to sections of plain text."""

import codecs
import configparser
import difflib
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ....base.log import logger

MOST_BYTES = 1 << 24
MOST_NESTING = 32
Sections = dict[str, dict[str, str]]

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_PLACEHOLDER = re.compile(r"%%|%\(([^)]+)\)s")
_INVISIBLE = {0xFEFF: None, 0x200B: None, 0xA0: " ", 0x202F: " "}


def refusal(section: str, key: str | None, problem: str) -> ValueError:
    """The error for something in a config file."""
    place = f"section [{section}]" + ("" if key is None else f", key {key!r}")
    return ValueError(f"config file, {place}: {problem}")


def canonical(key: str) -> str:
    """A key of the grammar, whichever letter case and separators it was typed with."""
    return " ".join(re.split(r"[\s_-]+", key.strip().lower()))


def closest(name: str, known: Iterable[str]) -> str:
    """The end of an error message about an unknown name."""
    names = sorted(known)
    close = difflib.get_close_matches(name, names, n=1)
    return f"did you mean {close[0]!r}?" if close else f"there are {names[:20]}"


def matching(name: str, known: Iterable[str]) -> str | None:
    """The entry of `known` that is `name`, or else the only one that differs in case alone."""
    if name in known:
        return name
    alike = [other for other in known if str(other).casefold() == name.casefold()]
    return alike[0] if len(alike) == 1 else None


def _decoded(data: bytes, path: Path) -> str:
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), "utf-8")
    if encoding == "utf-8" and b"\0" in data[:2]:
        encoding = "utf-16-le" if data[0] else "utf-16-be"
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        if encoding != "utf-8":
            raise ValueError(f"config file {path} is not valid {encoding}: {error}") from None
    logger.warning(f"{path} is not UTF-8, so it is read as Windows-1252.")
    return data.decode("cp1252", "replace")


class _Placeholders(configparser.Interpolation):
    """``%(key)s`` and ``%%`` as in ConfigParser, but a lone ``%`` is itself, and growth ends."""

    def __init__(self) -> None:
        self._budget = 2 * MOST_BYTES

    def before_get(self, parser: Any, section: str, option: str, value: str, defaults: Any) -> str:
        def expanded(text: str, path: tuple[str, ...]) -> str:
            self._budget -= len(text) + 32
            if self._budget < 0:
                raise refusal(section, option, f"the text grows beyond {MOST_BYTES} characters")
            return _PLACEHOLDER.sub(lambda match: replacement(match[1], path), text)

        def replacement(name: str | None, path: tuple[str, ...]) -> str:
            if name is None:
                return "%"
            if (key := matching(name, defaults)) is None:
                raise refusal(section, option, f"%({name})s is unknown; {closest(name, defaults)}")
            check_depth(section, option, path, key)
            return expanded(defaults[key], (*path, key))

        return expanded(value, (option,))


def check_depth(section: str, key: str, path: tuple[str, ...], target: str) -> None:
    """Refuse to follow a reference that closes a cycle, or that nests too deeply."""
    if target in path:
        raise refusal(section, key, f"the references form a cycle, {' -> '.join((*path, target))}")
    if len(path) >= MOST_NESTING:
        raise refusal(section, key, f"references may nest {MOST_NESTING} deep, got more")


def new_parser(interpolation: Any = None) -> configparser.ConfigParser:
    """A parser that keeps the letter case of keys."""
    parser = configparser.ConfigParser(
        interpolation=interpolation, inline_comment_prefixes=("#", ";")
    )
    parser.optionxform = str  # type: ignore[assignment, method-assign]
    return parser


def parsed(path: Path) -> configparser.ConfigParser:
    """Read a file."""
    with open(path, "rb") as file:
        data = file.read(MOST_BYTES + 1)
    if len(data) > MOST_BYTES:
        raise ValueError(f"config file {path} must have at most {MOST_BYTES} bytes, got more")
    text = re.sub(r"\r+\n|\r", "\n", _decoded(data, path).translate(_INVISIBLE))
    parser = new_parser(_Placeholders())
    try:
        parser.read_string(text.rstrip("\x1a"), str(path))
    except configparser.Error as error:
        raise ValueError(f"config file {path} is not valid INI: {error}") from None
    except AttributeError:  # ConfigParser trips over a continued line that has no key.
        raise ValueError(f"config file {path} has a line without a key before its =") from None
    return parser


def _text_of(parser: configparser.RawConfigParser, section: str, key: str) -> str:
    try:
        return parser.get(section, key) or ""
    except configparser.InterpolationSyntaxError:
        return parser.get(section, key, raw=True)
    except configparser.Error as error:
        raise refusal(section, key, str(error)) from None


def variables_of(parser: configparser.RawConfigParser) -> set[str]:
    """The keys that may stand in any section: those of [DEFAULT], and those in placeholders."""
    texts = (text or "" for name in parser.sections() for _, text in parser.items(name, raw=True))
    used = {name for text in texts for name in _PLACEHOLDER.findall(text) if name}
    return {*map(canonical, (*parser.defaults(), *used))}


def _inherited(own: Mapping[str, dict[str, str]], path: tuple[str, ...]) -> dict[str, str]:
    section = path[-1]
    entries = dict(own[section])
    if (key := next((key for key in entries if canonical(key) == "base"), None)) is None:
        return entries
    wanted = entries.pop(key).strip()
    if (base := matching(wanted, own)) is None:
        raise refusal(section, key, f"there is no section [{wanted}]; {closest(wanted, own)}")
    check_depth(section, key, path, base)
    overridden = {"_".join(key.split()) for key in entries}
    from_base = _inherited(own, (*path, base)).items()
    return {k: v for k, v in from_base if "_".join(k.split()) not in overridden} | entries


def sections_of(parser: configparser.RawConfigParser) -> tuple[Sections, set[str]]:
    """All sections, each with what it inherits through ``base``; and the names of the bases."""
    own: Sections = {}
    for name in parser.sections():
        if name.strip() in own:
            raise refusal(name, None, "it appears twice")
        own[name.strip()] = {key: _text_of(parser, name, key) for key in parser[name]}
    bases = (v for entries in own.values() for k, v in entries.items() if canonical(k) == "base")
    sections = {name: _inherited(own, (name,)) for name in own}
    return sections, {matching(base.strip(), own) or base for base in bases}
