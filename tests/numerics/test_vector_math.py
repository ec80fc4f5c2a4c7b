import numpy as np

from equichange._numerics import vector_math
from equichange._numerics.parallel import kernel


@kernel
def exponentials(values):
    found = np.empty(len(values))
    for i in range(len(values)):
        found[i] = vector_math.exp(values[i])
    return found


def test_the_compiled_exponential_has_13_digits_and_never_reaches_zero():
    values = np.linspace(-700, 700, 100_001)
    np.testing.assert_allclose(exponentials(values), np.exp(values), rtol=3e-13)
    np.testing.assert_allclose(exponentials(np.array([-1e4, -np.inf])), np.exp(-700), rtol=3e-13)
