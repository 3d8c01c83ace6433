"""No operator inherits a promise about code that it changed."""

import functools
import pickle
import sys

import numpy as np
import pytest

import nifty_cl as ift
from nifty_cl.algebra.interception import intercepted_call, intercepting
from nifty_cl.base.origin import is_built_in

GRID = ift.makeDomain(ift.RGSpace(4))


def promises(op):
    return op._is_traceable, op._is_stateless, op._is_thread_safe


def doubling():
    class Doubling(ift.Operator):
        recordable = True

        def __init__(self):
            self._domain = self._target = GRID

        def apply(self, x):
            return self.doubled(x)

        def doubled(self, x):
            return 2 * x

    return Doubling


class Descriptor:
    def __get__(self, instance, owner):
        return 3.0


CHANGES = {
    "apply": lambda self, *args: args[0],
    "helper": lambda self: None,
    "gain": property(lambda self: 2.0),
    "cached": functools.cached_property(lambda self: 2.0),
    "described": Descriptor(),
    "partial": functools.partial(print),
    "__setattr__": lambda self, name, value: object.__setattr__(self, name, value),
    "__getattr__": lambda self, name: object.__getattribute__(self, name),
}


@pytest.mark.parametrize("name", CHANGES)
@pytest.mark.parametrize("place", ["own", "mixin before", "mixin after"])
def test_a_subclass_with_new_code_promises_nothing(name, place):
    for base, args in ((ift.ScalingOperator, (GRID, 2.0)), (doubling(), ())):
        members = {name: CHANGES[name]}
        mixin = type("Mixin", (), members)
        bases = {"own": (base,), "mixin before": (mixin, base), "mixin after": (base, mixin)}[place]
        changed = type("Changed", bases, members if place == "own" else {})
        assert promises(changed(*args)) == (False, False, False) and not changed.recordable
        assert all(promises(type("Again", (changed,), {"recordable": True})(*args)))
        assert all(promises(base(*args)))


def test_a_constructor_and_constants_change_no_code():
    class Half(ift.ScalingOperator):
        unit = "Jy"

        def __init__(self):
            super().__init__(GRID, 0.5)

    assert all(promises(Half())) and all(promises(pickle.loads(pickle.dumps(Half().adjoint))))


def test_a_promise_from_a_constructor_is_not_inherited():
    class Promising(ift.Operator):
        def __init__(self):
            self.recordable = True

        def apply(self, x):
            return x

    class Child(Promising):
        def apply(self, x):
            return -x

    class Function(ift.FunctionOperator):
        def apply(self, x, mode):
            return x

    assert all(promises(Promising())) and not any(promises(Child()))
    assert not any(promises(Function(GRID, GRID, abs, None, recordable=True)))


@pytest.mark.parametrize("name", ["apply", "doubled", "_check_input"])
@pytest.mark.parametrize("on_class", [False, True])
def test_a_patch_ends_the_promise_and_is_intercepted(name, on_class):
    op = doubling()()
    assert all(promises(op))
    patch = functools.wraps(getattr(type(op), name))(lambda *args: 3 * args[-1])
    setattr(type(op) if on_class else op, name, patch)
    assert not any(promises(op))
    seen = []

    def watch(own, apply, args, kwargs):
        seen.append(own)
        return apply(own, *args, **kwargs)

    with intercepting(watch):
        result = op.exp()(ift.full(GRID, 1.0))
    assert op in seen and np.allclose(result.asnumpy(), np.exp(2 if name[0] == "_" else 3))


def test_patches_of_the_library_count_while_they_last(monkeypatch):
    op = ift.ScalingOperator(GRID, 2.0)
    monkeypatch.setattr(ift.Operator, "convenience", lambda self: self, raising=False)
    assert all(promises(op))
    monkeypatch.setattr(ift.LinearOperator, "_check_input", lambda *args: None)
    assert not any(promises(op))
    monkeypatch.undo()
    assert all(promises(op))


def test_a_subclass_of_a_nufft_inherits_no_promise():
    nufft = ift.Nufft(GRID, np.zeros((3, 1)))
    assert nufft._is_stateless and nufft._is_traceable and nufft.recordable
    child = type("Child", (ift.Nufft,), {"helper": lambda self: None})(GRID, np.zeros((3, 1)))
    assert not child._is_stateless
    with pytest.raises(AttributeError):
        nufft._is_stateless = False


def test_origin():
    assert is_built_in(ift.RGSpace) and is_built_in(ift.RGSpace, "spaces")
    assert not is_built_in(ift.RGSpace, "space") and not is_built_in(Descriptor)
    assert not is_built_in(type("Near", (), {"__module__": "nifty_cl_extras"}))


def test_interceptors_give_the_recursion_limit_back():
    before = sys.getrecursionlimit()
    assert intercepted_call(None, intercepted_call, None, sys.getrecursionlimit) == 4 * before
    with pytest.raises(ZeroDivisionError):
        intercepted_call(None, divmod, 1, 0)
    assert sys.getrecursionlimit() == before
