"""How much linear operators magnify, and chains in which the units of length cancel early."""

from collections.abc import Sequence

from ..arrays.magnitudes import Extent
from .diagonal import DiagonalOperator, ScalingOperator
from .linear_operator import LinearOperator

_ORDINARY_BITS = 32
_MOST_BITS = 1000  # A float holds such a power of two.


def diagonal_gain(op: object) -> Extent | None:
    """The magnitudes of a number or of a diagonal. Other operators give None."""
    if type(op) is ScalingOperator:
        return Extent.of_number(op.factor)
    return op._weights._extent if type(op) is DiagonalOperator else None


def _shifted(op: LinearOperator, bits: int, is_volume: bool) -> LinearOperator:
    if not bits or not is_volume:
        return op.scale(2.0**bits)
    shifted = op._shifted(bits)
    shifted._log_volume = op._log_volume + bits
    return shifted


def levelled(ops: Sequence[LinearOperator]) -> Sequence[LinearOperator]:
    """The same product of operators, without huge volumes that a later link takes back.

    Powers of two move between volumes, and then from a volume to the nearest diagonals, so no
    digit changes.
    """
    volumes = [i for i, op in enumerate(ops) if abs(op._log_volume) > _ORDINARY_BITS]
    if not volumes:
        return ops
    gains = {i: round(ops[i]._log_volume) for i in volumes}
    for i, op in enumerate(ops):
        if (gain := diagonal_gain(op)) is not None and abs(gain.high) > _ORDINARY_BITS:
            gains[i] = max(-_MOST_BITS, min(round(gain.high), _MOST_BITS))
    left = dict(gains)
    pairs = [(i, j) for i in volumes for j in gains]
    for i, j in sorted(pairs, key=lambda pair: (pair[1] not in volumes, abs(pair[0] - pair[1]))):
        if left[i] * left[j] < 0:
            moved = min(left[i], -left[j], key=abs)
            left[i], left[j] = left[i] - moved, left[j] + moved
    return [
        _shifted(op, left.get(i, 0) - gains.get(i, 0), i in volumes) for i, op in enumerate(ops)
    ]
