"""Every entry gives the incumbent's numbers."""

import numpy as np
import pytest
from catalogue.frame import entries, random_field

import nifty_cl

MODES = {1: "times", 2: "adjoint", 4: "inverse", 8: "adjoint inverse"}


def arrays(x):
    values = x.asnumpy()
    return dict(values) if hasattr(values, "keys") else {"": values}


def shapes(ift, domain):
    if isinstance(domain, ift.MultiDomain):
        return {key: shapes(ift, part) for key, part in domain.items()}
    return [(type(space).__name__, tuple(space.shape)) for space in domain]


def results(ift, entry, target_dtype, capability):
    op, x = entry.build(ift)
    rng = np.random.default_rng(11)
    tangent = random_field(ift, op.domain, rng, x.dtype)
    cotangent = random_field(ift, op.target, rng, target_dtype)
    if capability:
        modes = [mode for mode in MODES if mode & capability]
        found = {MODES[m]: op.apply(x if m & 9 else cotangent, m) for m in modes}
    else:
        lin = op(ift.Linearization.make_var(x, True))
        found = {"value": op(x), "Jacobian": lin.jac(tangent)}
        found["adjoint Jacobian"] = lin.jac.adjoint(cotangent)
        if lin.metric is not None:
            found["metric"] = lin.metric(tangent)
    return [shapes(ift, op.domain), shapes(ift, op.target)], found


def missing_mode(op):
    return isinstance(op, nifty_cl.LinearOperator) and not op.capability & op.TIMES


@pytest.mark.parametrize(
    "entry", [entry for entry in entries() if entry.incumbent], ids=lambda entry: entry.name
)
def test_entry(entry, incumbent):
    op, x = entry.build()
    target_dtype = entry.target_dtype or (float if missing_mode(op) else op(x).dtype)
    try:
        theirs, _ = entry.build(incumbent)
        linear = isinstance(theirs, incumbent.LinearOperator)
        capability = theirs.capability if linear else 0
        domains, expected = results(incumbent, entry, target_dtype, capability)
    except Exception as error:  # Its tracebacks would show its source.
        failure = f"the incumbent raised {type(error).__name__}: {error}"
    else:
        failure = None
    if failure:
        pytest.fail(failure, pytrace=False)
    assert getattr(op, "capability", 0) & capability == capability
    own_domains, found = results(nifty_cl, entry, target_dtype, capability)
    assert own_domains == domains
    assert found.keys() >= expected.keys()
    for name, result in expected.items():
        ours, wanted = arrays(found[name]), arrays(result)
        assert ours.keys() == wanted.keys(), name
        overall = max((np.abs(v).max(initial=0) for v in wanted.values()), default=0)
        for key, values in wanted.items():
            # A key that is zero but for rounding is judged by the others.
            scale = max(np.abs(values).max(initial=0), 1e-4 * overall)
            np.testing.assert_allclose(
                ours[key], values, 0, entry.tolerance * scale, False, f"{name} {key}"
            )
