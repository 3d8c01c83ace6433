"""The library's logger."""

import logging


def logger_init(level: int = logging.INFO) -> logging.Logger:
    """Return the library's logger, and let it print messages from `level` up to stderr."""
    _console.setLevel(level)
    return logger


def is_heard(level: int) -> bool:
    """Whether any handler would show a message of this level."""
    if not logger.isEnabledFor(level):
        return False
    handlers = logger.handlers + (logging.root.handlers if logger.propagate else [])
    return any(handler.level <= level for handler in handlers)


# The handler filters, not the logger, so that adding a DEBUG handler is enough to see everything.
logger = logging.getLogger("nifty_cl")
logger.setLevel(logging.DEBUG)
logger.propagate = False
_console = logging.StreamHandler()
_console.setLevel(logging.INFO)
logger.addHandler(_console)
