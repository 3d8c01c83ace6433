"""The library's logger."""

import logging


def logger_init(level: int = logging.INFO) -> logging.Logger:
    """Return the library's logger, and make it print messages of `level` or higher to stderr."""
    logger.setLevel(logging.DEBUG)
    _console.setLevel(level)
    return logger


def is_heard(level: int) -> bool:
    """Whether any handler would show a message of this level."""
    if not logger.isEnabledFor(level):
        return False
    handlers = logger.handlers + (logging.root.handlers if logger.propagate else [])
    return any(handler.level <= level for handler in handlers)


def _debug_handlers() -> list[logging.Handler]:
    """The handlers that a user has added and set to DEBUG. One without a level asks for nothing."""
    if logger.disabled or logger.manager.disable >= logging.DEBUG:
        return []
    return [h for h in logger.handlers if h is not _console and 0 < h.level <= logging.DEBUG]


def is_traced() -> bool:
    """Whether any handler would show what `trace` logs."""
    return is_heard(logging.DEBUG) or bool(_debug_handlers())


def trace(message: str) -> None:
    """Log at DEBUG. Handlers of that level get it even if the logger is set to hide progress."""
    if logger.isEnabledFor(logging.DEBUG):
        logger.debug(message, stacklevel=2)
        return
    file, line, function, _ = logger.findCaller(stacklevel=2)
    record = logger.makeRecord(logger.name, logging.DEBUG, file, line, message, (), None, function)
    if logger.filter(record):
        for handler in _debug_handlers():
            handler.handle(record)


# The handler filters, not the logger, so that adding a DEBUG handler is enough to see everything.
logger = logging.getLogger("nifty_cl")
logger.setLevel(logging.DEBUG)
logger.propagate = False
_console = logging.StreamHandler()
_console.setLevel(logging.INFO)
logger.addHandler(_console)
