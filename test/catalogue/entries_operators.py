"""The general operators."""

from catalogue.frame import entry

BOTH = (float, complex)


@entry("MaskOperator", dtype=BOTH)
def mask(ift, rng):
    domain = ift.makeDomain((ift.RGSpace((3, 4)), ift.UnstructuredDomain(2)))
    return ift.MaskOperator(ift.makeField(domain, rng.random(domain.shape) < 0.4))


@entry("FieldZeroPadder", options={"central": [False, True], "shape": [(7, 6), (4, 4), (5, 3)]})
def padder(ift, rng, central, shape):
    domain = ift.UnstructuredDomain(2), ift.RGSpace((4, 3), (0.3, 2.0), harmonic=central)
    return ift.FieldZeroPadder(domain, shape, 1, central)


@entry("GeometryRemover", options={"space": [None, 1]})
def geometry_remover(ift, rng, space):
    return ift.GeometryRemover((ift.RGSpace((2, 3)), ift.RGSpace(2)), space)


@entry("CountingOperator")
def counter(ift, rng):
    return ift.CountingOperator(ift.RGSpace(5)).exp()
