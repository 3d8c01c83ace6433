"""Each function that `NumpyOperator` covers, against NumPy and finite differences."""

import numpy_functions as functions
import pytest


@pytest.mark.parametrize("source", functions.ALL, ids=range(len(functions.ALL)))
def test_value_jacobian_and_adjoint(source):
    functions.check(source)
