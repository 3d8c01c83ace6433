import numpy as np
from catalogue.frame import entry, member, random_field

_MODELS = "library.variational_models"


def _parts(ift, rng):
    space = ift.RGSpace(5)
    variances = (random_field(ift, space, rng, float, lambda x: 1.5 + np.tanh(x)) for _ in "NS")
    N, S = (ift.makeOp(variance, sampling_dtype=float) for variance in variances)
    total = ift.ContractionOperator(space, None)
    R = (total.adjoint @ total).scale(0.2) + ift.makeOp(random_field(ift, space, rng))
    return R, N, S, ift.GradientNormController(None, 1e-14, iteration_limit=8)


@entry("InversionEnabler", options={"preconditioned": [False, True]})
def inversion(ift, rng, preconditioned):
    R, N, S, controller = _parts(ift, rng)
    op = ift.SandwichOperator.make(R, N) + S
    return ift.InversionEnabler(op, controller, S if preconditioned else None)


@entry("SamplingEnabler", options={"from_zero": [False, True]})
def sampling(ift, rng, from_zero):
    R, N, S, controller = _parts(ift, rng)
    return ift.SamplingEnabler(ift.SandwichOperator.make(R, N), S, controller, S, from_zero)


@entry("WienerFilterCurvature", options={"with_sampling": [False, True]})
def curvature(ift, rng, with_sampling):
    R, N, S, controller = _parts(ift, rng)
    return ift.WienerFilterCurvature(R, N, S, controller, controller if with_sampling else None)


@entry("GaussianEntropy", position=lambda x: x + np.sign(x))
def entropy(ift, rng):
    return member(ift, f"{_MODELS}.GaussianEntropy")(ift.UnstructuredDomain(4))


@entry("LowerTriangularInserter", dtype=(float, complex))
def lower_triangle(ift, rng):
    return member(ift, f"{_MODELS}.LowerTriangularInserter")(ift.RGSpace((3, 3)))


@entry("DiagonalSelector", dtype=(float, complex))
def diagonal(ift, rng):
    return member(ift, f"{_MODELS}.DiagonalSelector")(
        ift.makeDomain((ift.RGSpace(3), ift.UnstructuredDomain(3)))
    )
