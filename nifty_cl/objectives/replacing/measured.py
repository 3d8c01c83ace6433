"""A user's linear operator as a `Form`, once real calls have confirmed that entry by entry."""

import itertools
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from ...algebra.host_calls import own_copies
from ...algebra.interception import apply_of
from ...algebra.linear_operator import LinearOperator, flipped_mode
from ...arrays.any_array import AnyArray
from ...backends.host import HOST
from ...base.dtypes import FLOAT64, with_precision
from ...base.notes import Notes
from ...fields.multi_field import AnyField, arrays_of
from ...fields.packing import Packing
from ..user_code import guarded
from . import measuring
from .forms import Form, Grid
from .measuring import Samples
from .watching import Unsuitable, without_draws

_ROUNDINGS = 16
_NO_FORM = "probes showed it to be no gather, scatter, convolution or sparse matrix"
_WRONG_ADJOINT = "its adjoint does not match it to rounding"
_NOT_LINEAR = "it is not linear for all input"

#: What was measured of each operator, by mode and by the kind of its input.
_known: Notes["Measurement"] = Notes()
#: Where no form was found: the checksum of the first probe's result.
_formless: Notes[int] = Notes()


def _in_double(packing: Packing) -> Packing:
    dtypes = tuple(with_precision(dtype, FLOAT64) for dtype in packing.dtypes)
    return Packing(packing.domain, dtypes, (HOST,) * len(dtypes))


def _epsilon(*packings: Packing) -> float:
    return max(float(np.finfo(dtype).eps) for packing in packings for dtype in packing.dtypes)


@contextmanager
def _probing() -> Iterator[None]:
    with own_copies(), np.errstate(all="ignore"), without_draws():
        yield


class _Mode:
    """One mode of an operator, on flat float64 vectors on the host."""

    def __init__(self, op: LinearOperator, mode: int, source: Packing) -> None:
        self._op, self._mode, self.source = op, mode, source
        #: How the operator packs its results, once it has given one.
        self.target: Packing | None = None

    def __call__(self, vector: np.ndarray) -> np.ndarray:
        x = self.source.unpack(AnyArray(vector.copy()))
        try:
            result = guarded(apply_of(self._op), x, self._mode).at(HOST)
            target = Packing.of(result)
        except (Exception, SystemExit) as error:
            text = str(error).partition("\n")[0]
            raise Unsuitable(f"a probe raised {type(error).__name__} ({text})") from None
        if self.target is None and result.domain is self._op._tgt(self._mode):
            self.target = target
        if self.target is None or target.key != self.target.key:
            raise Unsuitable("the kind of its result depends on the input")
        return target.pack(result).val.astype(float, copy=False)

    def samples(self) -> Samples:
        samples = Samples(self, self.source.size, 0.0)
        assert self.target is not None
        samples.epsilon = _epsilon(self.target)
        return samples

    def grid(self) -> Grid | None:
        """The grid on which it could be a convolution."""
        assert self.target is not None
        source, target = self.source, self.target
        parts = [getattr(p.domain, "values", lambda p=p: [p.domain])() for p in (source, target)]
        shapes = [part.shape for own in parts for part in own]
        if len(shapes) != 2 or shapes[0] != shapes[1] or not shapes[0]:
            return None
        kinds = (packing.dtypes[0].kind == "c" for packing in (source, target))
        return Grid(shapes[0], tuple(range(len(shapes[0]))), *kinds)


def _fits(form: Form, vector: np.ndarray, image: np.ndarray, epsilon: float) -> bool:
    found = form.apply(AnyArray(vector)).val
    margin = _ROUNDINGS * epsilon * form.rounding(vector) + np.finfo(float).tiny
    return bool(np.all((found == image) | (abs(found - image) <= margin)))


def _confirm(form: Form, samples: Samples) -> str | None:
    """Why `form` does not stand for the function, judged on probes that no guess has seen."""
    rng, size, epsilon = samples.rng, samples.shape[1], samples.epsilon
    bits = 200 if epsilon < 1e-10 else 40

    def all_fit(*vectors: np.ndarray) -> bool:
        return all(_fits(form, own, samples.function(own), epsilon) for own in vectors)

    # Among inputs of very different sizes, even a faint entry that was missed rules some output.
    uneven = [rng.standard_normal(size) * 2 ** rng.uniform(-bits, bits, size) for _ in range(2)]
    uneven = [*uneven, *(1 / own for own in uneven)] if form.is_local else []
    if not all_fit(vector := rng.standard_normal(size), *uneven):
        return _NO_FORM
    # These take the branches on values that real input may reach much later.
    large = abs(vector) * 2.0**bits
    extremes = large, -large, vector * 2.0**-bits, np.zeros(size), np.ones(size)
    return None if all_fit(*extremes) else _NOT_LINEAR


def _guesses(
    forward: _Mode, own: Samples, backward: _Mode, other: Samples | None
) -> Iterator[Form]:
    """The cheapest first. Those for the adjoint count too, transposed."""

    def turned(guesses: Iterator[Form]) -> Iterator[Form]:
        return (form.transposed() for form in guesses)

    yield from measuring.selections(own)
    yield from turned(measuring.selections(other)) if other else ()
    if (grid := forward.grid()) is not None:
        if grid.target_is_complex or not grid.source_is_complex:
            yield from measuring.convolutions(own, grid)
        elif other and (grid := backward.grid()) is not None:
            yield from turned(measuring.convolutions(other, grid))
    # A matrix of fewer rows than columns has fewer entries in each column.
    attempts = [
        measuring.sparse_matrices(own),
        turned(measuring.sparse_matrices(other)) if other else (),
    ]
    yield from itertools.chain(*attempts[:: 1 if own.shape[0] >= own.shape[1] else -1])


class Measurement:
    """The form of one mode, and a real result by which a change of the operator shows."""

    def __init__(self, form: Form, name: str, mode: int, function: _Mode, samples: Samples) -> None:
        assert function.target is not None
        self.form, self._mode, self.name = form, mode, name
        self._source, self._target = function.source, function.target
        self._vector, self._image, self._epsilon = samples.vector, samples.image, samples.epsilon

    def holds_for(self, op: LinearOperator) -> bool:
        """Make one real call, and say whether it still gives the same."""
        function = _Mode(op, self._mode, self._source)
        function.target = self._target
        try:
            with _probing():
                image = function(self._vector)
                same = np.array_equal(image, self._image)
                return same or _fits(self.form, self._vector, image, self._epsilon)
        except Unsuitable:
            return False

    def takes(self, target: Packing) -> bool:
        """Whether results that are packed in this way are of the measured kind."""
        return _in_double(target).key == _in_double(self._target).key

    def apply(self, x: AnyField, target: Packing) -> AnyField:
        """The result for `x`, on its device, with the dtypes of `target`."""
        vector = Packing.of(x).pack(x)
        wide = np.result_type(vector.dtype, target.dtype)
        return target.unpack(
            self.form.apply(vector.astype(wide, copy=False)).astype(target.dtype, copy=False)
        )

    def explains(self, x: AnyField, found: AnyField, real: AnyField) -> bool:
        """Whether the result that was `found` for `x` is the `real` one, entry by entry."""
        source, target = Packing.of(x), Packing.of(found)
        if [*map(np.result_type, arrays_of(real))] != list(target.dtypes):
            return False
        with own_copies(), np.errstate(all="ignore"):
            own, wanted = target.pack(found), target.pack(real)
            error, margin = abs(own - wanted), _epsilon(source, target) ** 0.5
            is_off = np.isfinite(wanted) & ~(error <= margin * abs(wanted))
            if not is_off.any():
                return True
            terms = self.form.terms(source.pack(x).asnumpy().astype(float))
            allowed = margin * terms + np.finfo(target.dtype).tiny
            return bool(np.all((error.asnumpy() <= allowed)[is_off.asnumpy()]))


def _measure(op: LinearOperator, mode: int, source: Packing) -> dict[object, Measurement]:
    forward, other_mode = _Mode(op, mode, source), flipped_mode(mode, op.ADJOINT_BIT)
    own = forward.samples()
    assert forward.target is not None
    formless, checksum = _formless.on(op), zlib.crc32(own.image.tobytes())
    if formless.get((mode, source.key)) == checksum:
        raise Unsuitable(_NO_FORM)
    backward, other = _Mode(op, other_mode, _in_double(forward.target)), None
    if op.capability & other_mode:
        other = backward.samples()
        # The adjoint of a complex map stays complex. It is measured when it is needed.
        if backward.target is None or _in_double(backward.target).key != source.key:
            other = None
    for form in _guesses(forward, own, backward, other):
        if not _fits(form, own.vector, own.image, own.epsilon):
            continue
        if (reason := _confirm(form, own)) is _NO_FORM:
            continue
        found: dict[object, Measurement] = {
            (mode, source.key): Measurement(form, form.name, mode, forward, own)
        }
        if other is not None and reason is None:
            adjoint = form.transposed()
            matches = _fits(adjoint, other.vector, other.image, other.epsilon)
            reason = _confirm(adjoint, other) if matches else _NO_FORM
            found[other_mode, backward.source.key] = Measurement(
                adjoint, form.name, other_mode, backward, other
            )
        if reason is not None:
            raise Unsuitable(_WRONG_ADJOINT if reason is _NO_FORM else reason)
        return found
    formless[mode, source.key] = checksum
    if other is not None:
        formless[other_mode, backward.source.key] = zlib.crc32(other.image.tobytes())
    raise Unsuitable(_NO_FORM)


def measured(op: LinearOperator, mode: int, x: AnyField) -> Measurement:
    """The measurement of a mode for input like `x`, or `Unsuitable`.

    Probes are fixed, so one that is kept from earlier is what measuring again would give.
    """
    known, source = _known.on(op), _in_double(Packing.of(x))
    if (kept := known.get((mode, source.key))) is None or not kept.holds_for(op):
        known.pop((mode, source.key), None)
        with _probing():
            known.update(_measure(op, mode, source))
    return known[mode, source.key]
