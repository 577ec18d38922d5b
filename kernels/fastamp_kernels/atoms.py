"""Sums over weighted eigenvalues at complex points, for several matrices at once."""

from .jit import Array, jit_kernel
from .pointers import get_row_pointer


@jit_kernel
def sum_inverse_powers(distances: Array, masses: Array, z: Array, out: Array) -> None:
    """Write Σ masses/(z + distances)ᵖ to `out[p − 1]` for p ≤ 3, with a row for each matrix."""
    for row in range(len(z)):
        offsets, weights = get_row_pointer(distances, row), get_row_pointer(masses, row)
        for k in range(z.shape[1]):
            x, y = z[row, k].real, z[row, k].imag
            real_1 = imaginary_1 = real_2 = imaginary_2 = real_3 = imaginary_3 = 0.0
            for i in range(distances.shape[1]):
                inverse = 1.0 / ((x + offsets[i]) * (x + offsets[i]) + y * y)
                a, b = (x + offsets[i]) * inverse, -y * inverse
                p, q = weights[i] * a, weights[i] * b
                real_1, imaginary_1 = real_1 + p, imaginary_1 + q
                p, q = p * a - q * b, p * b + q * a
                real_2, imaginary_2 = real_2 + p, imaginary_2 + q
                real_3, imaginary_3 = real_3 + (p * a - q * b), imaginary_3 + (p * b + q * a)
            out[0, row, k], out[1, row, k] = (
                complex(real_1, imaginary_1),
                complex(real_2, imaginary_2),
            )
            out[2, row, k] = complex(real_3, imaginary_3)
