"""The examples in docstrings run, and the names that users meet first are explained in full."""

import doctest
import inspect
import operator
import re

import numpy as np
import pytest
from test_docs import absent_extra, public_things, undoing_global_changes

import nifty_cl as ift

FIRST_NAMES = [
    "RGSpace",
    "HPSpace",
    "GLSpace",
    "UnstructuredDomain",
    "PowerSpace",
    "makeDomain",
    "makeField",
    "full",
    "from_random",
    "MultiField",
    "makeOp",
    "ScalingOperator",
    "DiagonalOperator",
    "FieldAdapter",
    "MaskOperator",
    "GeometryRemover",
    "ContractionOperator",
    "FFTOperator",
    "HarmonicTransformOperator",
    "HarmonicSmoothingOperator",
    "FieldZeroPadder",
    "LOSResponse",
    "NumpyOperator",
    "SimpleCorrelatedField",
    "CorrelatedFieldMaker",
    "CorrelatedFieldMaker.add_fluctuations",
    "CorrelatedFieldMaker.add_fluctuations_matern",
    "CorrelatedFieldMaker.set_amplitude_total_offset",
    "CorrelatedFieldMaker.finalize",
    "NormalTransform",
    "LognormalTransform",
    "UniformOperator",
    "InverseGammaOperator",
    "GaussianEnergy",
    "PoissonianEnergy",
    "gaussian_likelihood",
    "poisson_likelihood",
    "convolve",
    "ConvolutionOperator",
    "BinningOperator",
    "GridInterpolator",
    "optimize_kl",
    "sample_posterior",
    "log_evidence",
    "wiener_filter",
    "GradientNormController",
    "AbsDeltaEnergyController",
    "NewtonCG",
    "extra.check_operator",
    "extra.check_linear_operator",
    "Plot",
]
SECTION = re.compile(r"^Parameters\n-+\n(.*?)(?=^\w+\n-+$|\Z)", re.M | re.S)
# Names, perhaps a type, and an indented explanation.
ENTRY = re.compile(r"^([*\w]+(?:, [*\w]+)*)(?: : (.*))?\n +\S", re.M)


def public_docstrings():
    """The name and docstring of each public thing and of its public members."""
    for name, thing in sorted(public_things(), key=operator.itemgetter(0)):
        yield name, thing.__doc__
        for cls in thing.__mro__ if inspect.isclass(thing) else ():
            for member in vars(cls) if cls.__module__.startswith("nifty_cl") else ():
                value = getattr(cls, member, None)
                if member[0] != "_" and (inspect.isroutine(value) or isinstance(value, property)):
                    yield f"{cls.__name__}.{member}", value.__doc__


# Keyed by text, so that what is inherited or exported twice runs once.
EXAMPLES = {text: name for name, text in public_docstrings() if ">>>" in (text or "")}


@pytest.mark.parametrize("text", EXAMPLES, ids=EXAMPLES.get)
def test_examples_print_what_they_show(text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"np": np, "ift": ift, "__name__": "example"}
    examples = doctest.DocTestParser().get_doctest(text, names, EXAMPLES[text], None, None)
    try:
        with undoing_global_changes():
            assert doctest.DebugRunner(verbose=False).run(examples).attempted
    except doctest.DocTestFailure as failure:
        example = failure.example
        pytest.fail(f">>> {example.source}Shown:\n{example.want}Got:\n{failure.got}", False)
    except doctest.UnexpectedException as failure:
        if extra := absent_extra(error := failure.exc_info[1]):
            pytest.skip(f"the example needs {extra}")
        raise error from None


def described_arguments(text):
    """The stated type of each argument under Parameters."""
    entries = ENTRY.findall("".join(SECTION.findall(inspect.cleandoc(text))))
    return {name.lstrip("*"): kind for names, kind in entries for name in names.split(", ")}


@pytest.mark.parametrize("name", FIRST_NAMES)
def test_first_names_explain_each_argument_and_have_an_example(name):
    thing = operator.attrgetter(name)(ift)
    arguments = [p for p in inspect.signature(thing).parameters.values() if p.name != "self"]
    described = described_arguments(thing.__doc__)
    assert list(described) == [argument.name for argument in arguments]
    for argument in arguments:
        stated = re.search(r"(optional|default .*)$", described[argument.name])
        if argument.default is argument.empty:
            assert not stated, argument
        elif argument.default is None:
            assert stated and stated[0] == "optional", argument
        else:
            assert stated and stated[0] != "optional", argument
            shown = eval(stated[0].removeprefix("default "), {"float64": np.float64})
            assert shown == argument.default, argument
    assert "Examples\n--------\n" in inspect.cleandoc(thing.__doc__)
    assert thing.__doc__ in EXAMPLES
