"""Products for every operand shape that SciPy's `LinearOperator` accepts."""

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

import fastamp as fa
from fastamp.operators.conversion import convert_to_operator

SIZE = 520
MODEL = fa.SpikedModel(4.0)
CONVERSIONS = {
    "dense": fa.SymmetricOperator,
    "packed": lambda array: fa.SymmetricOperator(array, "float32"),
    "sparse": lambda array: convert_to_operator(sparse.csr_array(array)),
    "LinearOperator": lambda array: convert_to_operator(aslinearoperator(array)),
}


@pytest.fixture(scope="module", params=[*CONVERSIONS, "fast", "haar"])
def operator(request):
    if request.param in CONVERSIONS:
        return CONVERSIONS[request.param](MODEL.sample(SIZE, rng=0, sampler="dense").matrix)
    return MODEL.sample(SIZE, rng=0, sampler=request.param).matrix


@pytest.mark.parametrize("batch_shape", [(0,), (1,), (3,), (2, 3), (SIZE,)])
def test_batch_product_matches_single_vector_products(operator, batch_shape):
    batch = np.random.default_rng(0).standard_normal((*batch_shape, SIZE))
    expected = np.reshape([operator @ row for row in batch.reshape(-1, SIZE)], batch.shape)
    products = (
        operator.matvec(batch),
        operator.rmatvec(batch),
        (operator @ batch.mT).mT,
        batch @ operator,
    )
    for product in products:
        np.testing.assert_allclose(product, expected, atol=1e-5, strict=True)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("convert", [np.asarray, np.asmatrix])
@pytest.mark.parametrize("shape", [(SIZE + 1,), (3, 2 * SIZE), (SIZE - 8, 1), (2 * SIZE, 1)])
def test_operand_of_incorrect_length_is_rejected(operator, convert, shape):
    for multiply in (operator.matvec, operator.rmatvec, operator.dot):
        with pytest.raises(ValueError, match=rf"\b{SIZE}\b"):
            multiply(convert(np.ones(shape)))


@pytest.mark.parametrize("sampler", ["haar", "fast"])
def test_prior_or_spectrum_returning_incorrect_length_is_rejected(sampler):
    class TruncatedPrior(fa.priors.Rademacher):
        def sample(self, n, rng):
            return np.ones(n // 2)

    class TruncatedSpectrum(fa.spectra.Uniform):
        def eigenvalues(self, n, dtype):
            return np.zeros(n // 2)

    with pytest.raises(TypeError, match=r"sample\(520, rng\).*\(260,\)"):
        fa.SpikedModel(4.0, prior=TruncatedPrior()).sample(SIZE, sampler=sampler)
    with pytest.raises(ValueError, match=r"eigenvalues\(520\).*\(260,\)"):
        fa.SpikedModel(4.0, TruncatedSpectrum()).sample(SIZE, sampler=sampler)
