"""These baselines sample spiked matrices with uniform noise and a ±1 signal."""

import numpy as np
from scipy import fft, linalg


class _RotatedOperator:
    def __init__(self, strength, signal):
        self._strength, self._signal = strength / len(signal), signal
        self._eigenvalues = _compute_uniform_eigenvalues(len(signal)).astype(signal.dtype)

    def __matmul__(self, x):
        noise = self._rotate_vector(self._eigenvalues * self._rotate_vector(x, True), False)
        noise += self._strength * (self._signal @ x) * self._signal
        return noise


class LazyHaarOperator(_RotatedOperator):
    """The rotation is sampled only along the queried directions (Lu's "Householder Dice")."""

    def __init__(self, strength, signal, product_count, rng):
        super().__init__(strength, signal)
        self._bases = np.empty((2, 2 * product_count, len(signal)))
        self._basis_size, self._rng = 0, rng

    def _rotate_vector(self, x, inverse):
        source, target = self._bases[::-1] if inverse else self._bases
        k = self._basis_size
        coefficients = source[:k] @ x
        residual = x - coefficients @ source[:k]
        residual_norm = np.linalg.norm(residual)
        np.divide(residual, residual_norm, out=source[k])
        direction = self._rng.standard_normal(len(x))
        direction -= (target[:k] @ direction) @ target[:k]
        np.divide(direction, np.linalg.norm(direction), out=target[k])
        self._basis_size += 1
        return np.append(coefficients, residual_norm) @ target[: k + 1]


class DctOperator(_RotatedOperator):
    """The rotation is random signs, a DCT and a permutation, which suffice for a dense signal."""

    def __init__(self, strength, signal, product_count, rng):
        super().__init__(strength, signal)
        self._signs = rng.choice(np.array([-1, 1], signal.dtype), len(signal))
        rng.shuffle(self._eigenvalues)

    def _rotate_vector(self, x, inverse):
        if inverse:
            return fft.dct(self._signs * x, norm="ortho", overwrite_x=True)
        return self._signs * fft.idct(x, norm="ortho", overwrite_x=True)


def sample_dense_matrix(strength, signal, product_count, rng):
    n = len(signal)
    rotation = linalg.qr(rng.standard_normal((n, n)).T, overwrite_a=True, check_finite=False)[0]
    eigenvalues = _compute_uniform_eigenvalues(n)
    return (rotation * eigenvalues) @ rotation.T + np.outer(strength / n * signal, signal)


def _compute_uniform_eigenvalues(n):
    return np.linspace(-(3**0.5), 3**0.5, n)
