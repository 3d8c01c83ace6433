"""The progress bar of long runs."""

from typing import Any

_QUIET_SECONDS = 2.0


def progress_bar(name: str, total: float, wanted: bool) -> Any:
    """A context manager with an `update` method. Short runs end before it shows anything."""
    from tqdm import tqdm

    return tqdm(
        desc=name,
        total=total,
        delay=_QUIET_SECONDS,
        disable=not wanted,
        bar_format="{l_bar}{bar}| {elapsed}<{remaining}",
    )
