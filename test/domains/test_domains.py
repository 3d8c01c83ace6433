import copy
import gc
import math
import pickle
import weakref

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nifty_cl as ift

R, U = ift.RGSpace, ift.UnstructuredDomain
SHAPES = st.lists(st.lists(st.integers(1, 4), min_size=1, max_size=3), max_size=3)


@given(SHAPES)
def test_a_product_joins_shapes_and_volumes(shapes):
    domain = ift.makeDomain([R(shape, 0.5) for shape in shapes])
    assert domain.shape == tuple(n for shape in shapes for n in shape)
    assert [[domain.shape[axis] for axis in axes] for axes in domain.axes] == shapes
    assert domain.scalar_weight() == 0.5 ** len(domain.shape)
    assert domain.total_volume() == math.prod(n / 2 for n in domain.shape)


@given(SHAPES)
def test_equal_domains_are_one_object(shapes):
    product = ift.makeDomain([U(shape) for shape in shapes])
    assert ift.DomainTuple.make(tuple(U(np.array(shape)) for shape in shapes)) is product
    keyed = ift.makeDomain({"b": product, "a": R(2)})
    assert ift.MultiDomain.make({"a": (R(2),), "b": list(product)}) is keyed
    assert keyed.keys() == ("a", "b") and keyed.size == 2 + product.size
    for domain in (product, keyed):
        assert pickle.loads(pickle.dumps(domain)) is copy.deepcopy(domain) is domain
        assert eval(repr(domain), vars(ift).copy()) is domain


def test_different_domains_differ():
    spaces = [U(4), U((4, 1)), U((2, 2)), R(4), R(4, 0.3), R(4, harmonic=True)]
    assert len({ift.makeDomain(space) for space in spaces}) == len(set(spaces)) == len(spaces)


def test_unused_domains_are_freed():
    reference = weakref.ref(ift.makeDomain({"only here": U(98765)})["only here"])
    gc.collect()
    gc.collect()
    assert reference() is None


class Bins(ift.StructuredDomain):
    _needed_for_hash = ["_edges"]
    scalar_dvol, harmonic = None, False

    def __init__(self, edges):
        self._edges = np.array(edges, float)

    @property
    def shape(self):
        return (len(self._edges) - 1,)

    @property
    def dvol(self):
        return np.diff(self._edges)


def test_a_users_domain(device_id):
    assert ift.makeDomain(Bins([0, 1, 4])) is ift.makeDomain(Bins([0, 1, 4]))
    assert Bins([0, 1, 4]) != Bins([0, 2, 4])
    x = ift.makeField(Bins([0, 1, 4]), [2.0, 6.0]).at(device_id)
    assert (x.s_integrate(), x.s_mean(), x.scalar_weight()) == (20, 5, None)


def test_unions():
    both = ift.domain_union([{"a": R(2)}, {"a": R(2), "b": U(3)}])
    assert both is ift.makeDomain({"a": R(2), "b": U(3)})
    assert ift.domain_union([R(2), R(2)]) is ift.makeDomain(R(2))


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: U(-1), "must be non-negative, got -1"),
        (lambda: U(2.5), "must be an integer, got 2.5"),
        (lambda: ift.makeDomain((3, 4)), r"domain must be a Domain.*\(3, 4\)"),
        (lambda: ift.makeDomain({1: U(2)}), "must be text, got 1"),
        (lambda: ift.domain_union([{"a": R(2)}, {"a": R(3)}]), "key 'a'"),
        (lambda: ift.domain_union([{"a": R(2)}, R(2)]), "domain mismatch"),
        (lambda: ift.makeDomain(R(2)).total_volume((0, 0)), "distinct indices"),
    ],
)
def test_bad_input(action, message):
    with pytest.raises((TypeError, ValueError), match=message):
        action()
