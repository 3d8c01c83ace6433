"""`OptimizeKLConfig`."""

import configparser
import functools
import io
import itertools
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from typing import Any, Self

from ....base.checks import check_integer, check_type
from ... import ranks
from ...storage import write_atomically
from ...storage.errors import as_path
from ..directory import RunDirectory, check_directory, check_strategy
from ..optimize import optimize_kl
from ..reports import check_exports
from . import reading, stages
from .builders import Builders
from .names import canonical, refusal
from .values import Reference

_JOINED_STAGE = "optimization.0"
_COPY = "optimization.cfg"


def _shortened(entries: list[str]) -> str:
    runs = ((entry, len(list(group))) for entry, group in itertools.groupby(entries))
    return ", ".join(entry if count == 1 else f"{count}*{entry}" for entry, count in runs)


class OptimizeKLConfig:
    """The arguments of `optimize_kl`, read from a ConfigParser. ``dict(config)`` returns them.

    Some sections of a config describe an object; `builders` maps each such section to the function
    that builds it. A config can name any function to call, so treat it as code. The manual's page
    on long runs describes the format.
    """

    def __init__(self, config_parser: Any, builders: Mapping[str, Any] | None = None) -> None:
        check_type("config_parser", config_parser, configparser.RawConfigParser)
        functions = check_type("builders", {} if builders is None else builders, Mapping)
        sections, bases = reading.sections_of(config_parser)
        variables = reading.variables_of(config_parser)
        self._options = stages.options_of(sections, variables)
        self._objects: reading.Sections = {}
        for name, entries in sections.items():
            if stages.is_options(name) or stages.stage_number(name) is not None:
                continue
            keys = set(map(canonical, entries)) - variables
            like_a_stage = stages.TOTAL in keys or name.lower().startswith("optimisation")
            if not like_a_stage or name in functions or "custom function" in keys:
                self._objects[name] = entries
            elif name not in bases:
                raise refusal(
                    name, None, "it would be ignored; name it [optimization] or [optimization.N]"
                )
        self._lists = stages.joined(sections, variables)
        self._builders = Builders(self._objects, functions)

    @classmethod
    def from_file(cls, file_name: Any, builders: Mapping[str, Any] | None = None) -> Self:
        """Read an INI file."""
        return cls(reading.parsed(as_path("file_name", file_name)), builders)

    def _sections(self) -> reading.Sections:
        stage = {key: _shortened(entries) for key, entries in self._lists.items()}
        if set(self._lists["method"]) == {"None"}:  # So NIFTy can read the file too.
            del stage["method"]
        stage = {stages.TOTAL: str(len(self._lists["n samples"])), **stage}
        return {"optimization": self._options, _JOINED_STAGE: stage, **self._objects}

    def __str__(self) -> str:
        parser = reading.Parser()
        for name, entries in self._sections().items():
            parser[name] = {key: text.replace("%", "%%") for key, text in entries.items()}
        parser.write(text := io.StringIO())
        return text.getvalue()

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, OptimizeKLConfig):
            return NotImplemented
        return self._sections() == other._sections()

    def to_file(self, name: Any) -> None:
        """Write the config to the file `name`.

        Options that a section inherits from a base are written out, and the stages of the run are
        joined into one.
        """
        write_atomically(as_path("name", name), str(self).encode())

    def instantiate_section(self, sec: str) -> Any:
        """Build the object that the section `sec` describes."""
        return self._builders.build(self._builders.check(check_type("sec", sec, str), sec, None))

    def _by_iteration(self, key: str) -> Callable[[int], Any]:
        entries, reader = self._lists[key], stages.LISTS[key][0]
        meanings = {entry: reader(entry) for entry in dict.fromkeys(entries)}
        for meaning in meanings.values():
            if isinstance(meaning, Reference):
                self._builders.check(meaning.section, "optimization.N", key)
        build: Callable[[str], Any] = self.instantiate_section
        if key == "likelihood energy":  # Its compiled programs live as long as the object.
            build = functools.lru_cache(maxsize=1)(build)

        def value_at(index: int) -> Any:
            if check_integer("the iteration's index", index, 0) >= len(entries):
                raise IndexError(f"the config has {len(entries)} iterations, got the index {index}")
            meaning = meanings[entries[index]]
            return build(meaning.section) if isinstance(meaning, Reference) else meaning

        return value_at

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        arguments: dict[str, Any] = {"plot energy history": True, "plot minisanity history": True}
        arguments |= {key: stages.OPTIONS[key](text) for key, text in self._options.items()}
        arguments[stages.TOTAL] = len(self._lists["n samples"])
        for key, entries in self._lists.items():
            # Scripts pass these beside the config's arguments.
            if key not in ("constants", "point estimates", "method") or set(entries) != {"None"}:
                arguments[key] = self._by_iteration(key)
        return ((key.replace(" ", "_"), value) for key, value in arguments.items())

    def _leave_copy(self, arguments: dict[str, Any]) -> None:
        """Replace the config of an earlier run, unless its directory refuses this run."""
        root = check_directory(arguments["output_directory"])
        strategy = check_strategy(arguments.get("save_strategy", "latest"))
        exports = check_exports(arguments.get("export_operator_outputs"))
        plots = arguments["plot_energy_history"], arguments["plot_minisanity_history"]
        directory = RunDirectory(root, strategy, exports, plots, None)
        with ExitStack() as while_locked:
            directory.open(while_locked, also_writes=[_COPY])
            if not arguments.get("resume"):
                first = check_integer("initial_index", arguments.get("initial_index", 0), 0)
                directory.start_afresh(first, {})
            self.to_file(root / _COPY)

    def optimize_kl(self, **kwargs: Any) -> Any:
        """Run `optimize_kl`, with `kwargs` on top of the config's arguments, and return its result.

        The output directory gets a copy of the config, ``optimization.cfg``.
        """
        arguments = dict(self) | kwargs
        if arguments.get("output_directory") is not None and not arguments.get("dry_run"):
            comm, last = arguments.get("comm"), (arguments["total_iterations"] or 1) - 1
            comm = comm(last) if callable(comm) else comm
            with ranks.ensure_all_tasks_succeed(comm):
                if ranks.is_master(comm):
                    self._leave_copy(arguments)
        return optimize_kl(**arguments)
