"""A callee that has no machine code of its own behaves as an ordinary jitted function."""

import pytest

from fastamp_kernels.jit import jit_inline, jit_internal, jit_uncached


@jit_inline
def double_value(x):
    return 2 * x


@jit_internal
def check_positive(x):
    if x <= 0:
        raise ValueError("x must be positive, got", x)
    return double_value(x)


@jit_uncached
def double_positive(x):
    return check_positive(x)


def test_callee_runs_and_raises_with_runtime_argument():
    assert double_positive(3) == double_value(3) == 6
    with pytest.raises(ValueError, match="positive") as error:
        double_positive(-5)
    assert error.value.args[1] == -5
