"""From the bytes of an INI file, however it was saved, to sections of plain text."""

import configparser
import io
import math
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ....base.log import logger
from .names import MOST_NESTING, Names, abridged, canonical, check_depth, closest, refusal

MOST_BYTES = 1 << 24
_ENTRY_COST = 32  # in characters, so that empty entries count too
Sections = dict[str, dict[str, str]]

# Latin-1 takes the five bytes that Windows-1252 lacks, as in comments from other code pages.
_SINGLE_BYTE = ("cp1252", "latin_1")
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", *_SINGLE_BYTE]
_PLACEHOLDER = re.compile(r"%%|%\(((?:[^)%]|%(?!\())++)\)s")
_INVISIBLE = {0xFEFF: None, 0x200B: None, 0xA0: " ", 0x202F: " "}


class _Budget:
    """Bounds the text that defaults, placeholders or bases make of a small file."""

    def __init__(self, characters: int) -> None:
        self._most = self._left = characters

    def spend(self, section: str, key: str | None, characters: int) -> None:
        self._left -= characters
        if self._left < 0:
            raise refusal(section, key, f"the text grows beyond {self._most} characters")


class _Placeholders(configparser.Interpolation):
    """``%(key)s`` and ``%%``.

    BasicInterpolation will not do: it refuses a lone ``%`` and more than ten levels, its time is
    quadratic in a value's length, and a few lines can make it fill the memory.
    """

    def __init__(self) -> None:
        self._budget = _Budget(2 * MOST_BYTES)
        self._keys: dict[str, Names] = {}

    def before_get(self, parser: Any, section: str, option: str, value: str, defaults: Any) -> str:
        def expanded(text: str, path: tuple[str, ...]) -> str:
            self._budget.spend(section, option, len(text) + _ENTRY_COST)
            return _PLACEHOLDER.sub(lambda match: replacement(match[1], path), text)

        def replacement(name: str | None, path: tuple[str, ...]) -> str:
            if name is None:
                return "%"
            if (key := self._keys.setdefault(section, Names(defaults)).find(name)) is None:
                raise refusal(section, option, f"%({name})s is unknown; {closest(name, defaults)}")
            check_depth(section, option, path, key)
            return expanded(defaults[key], (*path, key))

        return expanded(value, (option,))


class Parser(configparser.ConfigParser):
    """Keeps the letter case of keys, and stops at the first bad line.

    ConfigParser would collect all bad lines, in a time that is quadratic in their number.
    """

    # The usual pattern is quadratic in a run of blanks. This one gives a bad line an empty key.
    OPTCRE = re.compile(r"(?P<option>[^=:]*+(?=[=:])|)(?P<vi>[=:]?)(?P<value>.*)")

    def __init__(self, interpolation: configparser.Interpolation | None = None) -> None:
        super().__init__(interpolation=interpolation, inline_comment_prefixes=("#", ";"))

    def optionxform(self, optionstr: str) -> str:
        if not optionstr:
            raise configparser.Error("a line must be [section], key = value, or a comment")
        return optionstr


def parsed(path: Path) -> configparser.ConfigParser:
    """Read a file."""
    from charset_normalizer import from_bytes

    with open(path, "rb") as file:
        data = file.read(MOST_BYTES + 1)
    if len(data) > MOST_BYTES:
        raise ValueError(f"config file {path} must have at most {MOST_BYTES} bytes, got more")
    # A config is no prose: no amount of symbols rules an encoding out, and no language favours one.
    decoded: Any = from_bytes(
        data,
        steps=1,
        chunk_size=1 << 16,
        threshold=math.inf,
        cp_isolation=_ENCODINGS,
        preemptive_behaviour=False,
        language_threshold=math.inf,
    ).best()
    if decoded.encoding in _SINGLE_BYTE:
        logger.warning(f"{path} does not look like UTF-8, so it is read as {decoded.encoding}.")
    text = re.sub(r"(?<!\r)\r+\n", "\n", str(decoded).translate(_INVISIBLE)).rstrip("\x1a")
    parser, number, line = Parser(_Placeholders()), 0, ""

    def lines() -> Iterator[str]:
        nonlocal number, line
        for line in io.StringIO(text, newline=None):
            number += 1
            yield line

    try:
        parser.read_file(lines(), path.name)
    except configparser.Error as error:
        reason = abridged(error.message.partition("\n")[0].rstrip("."), 200)
        raise ValueError(
            f"config file {path}, read as {decoded.encoding}, is not valid INI: {reason};"
            f" line {number} is {abridged(line.strip())!r}"
        ) from None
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


def _size(entries: Mapping[str, object]) -> int:
    return sum(len(key) + len(str(text)) + _ENTRY_COST for key, text in entries.items())


class _Inheritance:
    """Fills in ``base = other``, once for each section."""

    def __init__(self, own: Sections, budget: _Budget) -> None:
        self._own, self._names, self._budget = own, Names(own), budget
        #: For each finished section: its entries, their size, and how many bases lie below it.
        self._done: dict[str, tuple[dict[str, str], int, int]] = {}
        self.bases: set[str] = set()

    def entries(self, section: str, heirs: tuple[str, ...] = ()) -> dict[str, str]:
        if section not in self._done:
            entries, depth, path = dict(self._own[section]), 0, (*heirs, section)
            if key := next((key for key in entries if canonical(key) == "base"), None):
                base = self._names.section(entries.pop(key).strip(), section, key)
                check_depth(section, key, path, base)
                from_base = self.entries(base, path).items()
                _, size, depth = self._done[base]
                if (depth := depth + 1) >= MOST_NESTING:
                    raise refusal(section, key, f"bases may nest {MOST_NESTING} deep, got more")
                self._budget.spend(section, key, size)
                self.bases.add(base)
                replaced = {"_".join(key.split()) for key in entries}
                kept = {k: v for k, v in from_base if "_".join(k.split()) not in replaced}
                entries = kept | entries
            self._done[section] = entries, _size(entries), depth
        return self._done[section][0]


def sections_of(parser: configparser.RawConfigParser) -> tuple[Sections, set[str]]:
    """All sections, each with what it inherits through ``base``; and the names of the bases."""
    budget = _Budget(4 * MOST_BYTES)
    budget.spend(parser.default_section, None, len(parser.sections()) * _size(parser.defaults()))
    own: Sections = {}
    for name in parser.sections():
        if name.strip() in own:
            raise refusal(name, None, "it appears twice")
        own[name.strip()] = {key: _text_of(parser, name, key) for key in parser[name]}
    inheritance = _Inheritance(own, budget)
    return {name: inheritance.entries(name) for name in own}, inheritance.bases
