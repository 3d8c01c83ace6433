"""The files of a run directory: their names, which checkpoint counts, and which are outdated."""

import errno
import json
import os
import re
import shutil
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from ...base.checks import describe
from ...base.log import logger
from .. import storage
from ..storage import ROLLING_TAGS
from ..storage.atomic import sync_directory
from ..storage.errors import blamed_on, require
from ..storage.obstacles import check_folder, check_writable

_TAG = r"(latest|last|iteration_\d+)"
_PATTERNS = {
    "pickle": rf"(?:\w+_history_)?{_TAG}(?:\.samples\.h5|\.(?:mean|\d+)\.pickle)?",
    "energy_history": rf"energy_(?:change_)?history_{_TAG}\.png",
    "minisanity_history": rf"minisanity_history_{_TAG}\.png",
}
_EXPORT = rf"{_TAG}\.hdf5"
_TEXTS = ("minisanity.txt", "counting_report.txt")
_RESERVED = {*_PATTERNS, *_TEXTS, "superseded", "last_finished_iteration", ".lock"}


def check_export_key(key: Any) -> str:
    """Return a key of `export_operator_outputs`, which names a folder in the run directory."""
    path = PurePath(key if isinstance(key, str) else "")
    if not path.parts or path.anchor or ".." in path.parts or path.parts[0] in _RESERVED:
        raise ValueError(
            "each key of export_operator_outputs must name a folder inside output_directory,"
            f" and none of {sorted(_RESERVED)}, got {describe(key)}"
        )
    return key


def index_of(tag: str) -> int | None:
    """The iteration in a tag, or None for one that each iteration overwrites."""
    return None if tag in ROLLING_TAGS else int(tag.removeprefix("iteration_"))


def _twin(path: Path, tag: str) -> Path:
    """The path of a file with a rolling tag, under the other one."""
    (other,) = set(ROLLING_TAGS) - {tag}
    return path.with_stem(path.stem.removesuffix(tag) + other)


def _is_second_name(path: Path, tag: str) -> bool:
    return tag in ROLLING_TAGS and path.is_symlink() and os.readlink(path) == _twin(path, tag).name


def _move(path: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.replace(path, target)
    except OSError as error:
        if error.errno != errno.EXDEV:  # A linked folder may lie on another disk.
            raise
        with (
            open(path, "rb") as old,
            storage.atomic_file(target) as descriptor,
            open(descriptor, "wb", closefd=False) as new,
        ):
            shutil.copyfileobj(old, new)
        path.unlink()


class Takeover(NamedTuple):
    """A call's first checkpoint, which outdates the files of all later iterations.

    It is noted before the checkpoint is written. Whoever finds the note after a kill finishes the
    clearing up if the checkpoint is there, and otherwise leaves the earlier run as it is.
    """

    call: str
    tag: str
    iteration: int
    resumed: bool
    #: The export keys of both runs, and the folders that this iteration writes to.
    exports: list[str]
    rewritten: list[str]


class Layout:
    """The paths under `root`. Only rank 0 uses the methods that touch the disk."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.counter = root / "last_finished_iteration"
        self._note = root / "pickle" / "takeover.json"

    def base(self, tag: str) -> Path:
        """The base name of a checkpoint."""
        return self.root / "pickle" / tag

    def _tagged(self, folder: str, pattern: str) -> Iterator[tuple[Path, str]]:
        if (self.root / folder).is_dir():
            for path in sorted((self.root / folder).iterdir()):
                if match := re.fullmatch(pattern, path.name):
                    yield path, match[1]

    def last_finished(self) -> int | None:
        """The last iteration of which all files were written, if that is known."""
        text = self.counter.read_bytes().strip() if self.counter.exists() else b""
        return int(text) if text.isdigit() else None

    def current_tag(self) -> str | None:
        """The tag of the checkpoint from which a run goes on."""
        tags = {tag for _, tag in self._tagged("pickle", _PATTERNS["pickle"])}
        tags = {tag for tag in tags if storage.find(self.base(tag))}
        for tag in (*ROLLING_TAGS, f"iteration_{self.last_finished()}"):
            if tag in tags:
                return tag
        return max(tags, key=lambda tag: index_of(tag) or 0, default=None)

    def remove_unfinished(self, exports: Iterable[str]) -> None:
        """Delete the temporary files of a killed run."""
        for folder in (".", *_PATTERNS, *exports):
            storage.remove_unfinished(self.root / folder)

    def _outdated(self, takeover: Takeover) -> Iterator[tuple[Path, bool]]:
        """Each outdated file, and whether it can go, as a link or as one that is written anew."""
        # Two runs may have named one folder differently.
        exports = {os.path.realpath(self.root / key): key for key in takeover.exports}.values()
        patterns = {**dict.fromkeys(exports, _EXPORT), **_PATTERNS}
        for folder, pattern in patterns.items():
            for path, tag in self._tagged(folder, pattern):
                index = index_of(tag)
                if index is not None and index < takeover.iteration:
                    continue
                if _is_second_name(path, tag):
                    if not (takeover.resumed and takeover.tag in set(ROLLING_TAGS) - {tag}):
                        yield path, True
                elif tag != takeover.tag or (folder == "pickle" and path.suffix != ".h5"):
                    yield path, False
                elif folder != "pickle" and not takeover.resumed:
                    yield path, folder in takeover.rewritten

    def add_second_names(self, tag: str, exports: Iterable[str]) -> None:
        """Link to the exports and plots of a rolling tag from their names under the other."""
        patterns = dict.fromkeys(exports, _EXPORT) | _PATTERNS
        del patterns["pickle"]
        for folder, pattern in patterns.items():
            for path, found in list(self._tagged(folder, pattern)):
                if found == tag and not os.path.lexists(link := _twin(path, tag)):
                    try:
                        link.symlink_to(path.name)
                    except OSError as error:
                        logger.warning(f"{path} cannot also be named {link.name}: {error.strerror}")

    def _aside(self, path: Path) -> Path:
        return self.root / "superseded" / path.relative_to(self.root)

    def _check_apart(self, exports: Iterable[str], files: Iterable[str]) -> None:
        """Refuse export folders that are one, or that take the name of a file of the run."""
        ignores_case = (self.root / ".LOCK").exists()  # The run holds .lock.

        def place(name: str) -> PurePath:
            real = os.path.realpath(self.root / name)
            return PurePath(real.casefold() if ignores_case else real)

        keys: dict[PurePath, str] = {}
        for key in exports:
            if (other := keys.setdefault(place(key), key)) != key:
                raise ValueError(
                    "the keys of export_operator_outputs must name different folders, got"
                    f" {other!r} and {key!r}"
                )
        own_files = {*map(place, files)}
        for folder, key in keys.items():
            for path in (folder, *folder.parents):
                if path in own_files or (path.parent in keys and re.fullmatch(_EXPORT, path.name)):
                    raise ValueError(
                        "each key of export_operator_outputs must name a folder, but the run"
                        f" writes a file {str(path)!r}, got {key!r}"
                    )

    def check_free(
        self, exports: Collection[str], plot_folders: Iterable[str], more_files: Iterable[str]
    ) -> None:
        """Refuse whatever stands in the way of a file that an iteration writes."""
        files = [self.counter.name, *_TEXTS, *more_files]
        check_writable([*(self.root / name for name in files), self._note])
        for path in filter(Path.exists, (self.root / name for name in _TEXTS)):
            path.open("rb").close()  # Entries are added to what it holds.
        patterns = {name: _PATTERNS[name] for name in ("pickle", *plot_folders)}
        for folder, pattern in (dict.fromkeys(exports, _EXPORT) | patterns).items():
            check_folder(self.root / folder)
            check_writable(path for path, _ in self._tagged(folder, pattern))
        self._check_apart(exports, files)

    def check_takeover(self, takeover: Takeover) -> None:
        """Refuse whatever would stop `finish`."""
        moved = [path for path, is_replaced in self._outdated(takeover) if not is_replaced]
        check_writable([*moved, *map(self._aside, moved)])

    def begin(self, takeover: Takeover) -> None:
        """Note a takeover, before its checkpoint is written."""
        storage.write_atomically(self._note, json.dumps(takeover._asdict()).encode())

    def finish(self, takeover: Takeover) -> None:
        """Clear up, after the checkpoint is written. It is safe to repeat."""
        self.counter.unlink(missing_ok=True)
        for name in _TEXTS if takeover.iteration == 0 else ():
            (self.root / name).unlink(missing_ok=True)
        changed = {self.root}
        for path, is_replaced in list(self._outdated(takeover)):
            changed.add(path.parent)
            if is_replaced:
                path.unlink()
            else:
                _move(path, self._aside(path))
        for folder in sorted(changed):
            sync_directory(folder)
        self._note.unlink()

    def recover(self) -> None:
        """Settle a takeover that a kill has cut short."""
        if not self._note.exists():
            return
        with blamed_on(self._note):
            takeover = Takeover(**json.loads(self._note.read_bytes()))
            require(re.fullmatch(_TAG, takeover.tag), f"{takeover.tag!r} is no checkpoint's name")
            for key in takeover.exports:
                check_export_key(key)
        state = self.readable_state(takeover.tag)
        if state.get("call") == takeover.call:
            self.finish(takeover)
        else:
            self._note.unlink()

    def readable_state(self, tag: str | None) -> dict[str, Any]:
        """The state in a checkpoint, or nothing if that is absent, damaged or another library's."""
        if tag is None or not storage.file_for(self.base(tag)).exists():
            return {}
        try:
            state = storage.load_state(self.base(tag))
        except (storage.DamagedFileError, storage.UnsupportedFileError):
            return {}
        return state if isinstance(state, dict) else {}
