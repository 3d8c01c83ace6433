"""What became of each operator that could not simply be recorded, in the words of a report."""

from ..algebra.naming import line_of, runs_users_code
from ..algebra.operator import Operator
from ..base.notes import Notes

_is_replaced: Notes[bool] = Notes()


def is_replaced(op: Operator) -> bool:
    """Whether the latest program that met `op` does without calling it."""
    return _is_replaced.on(op).get(None, False)


class Fates:
    """Sentences about operators. Those of one class with the same fate share a line."""

    def __init__(self) -> None:
        self.entries: list[tuple[str, str | None, str, str]] = []

    def add(self, op: Operator, fate: str, advice: str = "") -> None:
        """Note a sentence, in which ``{}`` stands for the operator's name."""
        known = op._known_as()
        name, advice = type(known).__name__, advice * runs_users_code(known)
        self.entries.append((name, line_of(known), fate.replace("{}", name, 1), advice))

    def called(self, op: Operator, reason: str, advice: str = "") -> None:
        """Note that `op` stays an opaque call."""
        _is_replaced.on(op)[None] = False
        self.add(op, f"{{}} is called as it is, because {reason}.", advice)

    def replaced(self, op: Operator, how: str) -> None:
        """Note that programs do without `op`."""
        _is_replaced.on(op)[None] = True
        self.add(op, f"{{}} was {how}.")

    def lines(self) -> list[str]:
        """The report."""
        by_class: dict[tuple[str, str | None], list[dict[str, None]]] = {}
        for name, line, *sentences in self.entries:
            for own, sentence in zip(by_class.setdefault((name, line), [{}, {}]), sentences):
                own[sentence] = None
        return [
            " ".join(filter(None, [*fates, *advice, line and f"Its code is at {line}."]))
            for (_, line), (fates, advice) in by_class.items()
        ]
