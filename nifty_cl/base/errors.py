"""Errors of two kinds at once: the kind that fits, and the one that existing code catches."""


class ArgumentError(ValueError, TypeError):
    """An argument is unfit for its purpose."""


class UsageError(ValueError, NotImplementedError):
    """What was asked for is not defined for an object as it stands. Also a RuntimeError."""


class GeometryError(ArgumentError, AttributeError):
    """A domain lacks the geometry that is needed."""


class NoResultsError(FileNotFoundError, RuntimeError):
    """Nothing is stored under a name."""
