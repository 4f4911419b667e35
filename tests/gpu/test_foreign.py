"""GPU arrays of other libraries, whose allocators know nothing of CuPy's streams."""

import weakref

import numpy as np
import pytest

import lsq_scale as lsq

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("emulated")]


class Foreign:
    """An array as JAX has them: each slice and each conversion is a new allocation."""

    def __init__(self, cupy, values, on_free):
        self.shape = values.shape
        self.dtype = values.dtype
        self._cupy = cupy
        self._values = values
        self._on_free = on_free

    def __getitem__(self, key):
        return Foreign(self._cupy, self._values[key], self._on_free)

    def astype(self, dtype):
        return Foreign(self._cupy, self._values.astype(dtype), self._on_free)

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, **options):
        memory = self._values.copy()
        if memory.size:
            weakref.finalize(memory, self._on_free)
        return self._cupy.ndarray(memory).__dlpack__(**options)


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
@pytest.mark.parametrize("pieces", [1, 4])
def test_a_temporary_outlives_the_kernels_that_read_it(cupy, room, dtype, pieces):
    pytest.importorskip("ml_dtypes")
    X = np.random.default_rng(0).integers(0, 99, (512, 3)).astype(float)
    fit = lsq.ols(X, X @ [2.0, 3.0, -1.0])
    room(5 * X.nbytes // pieces)
    stream = cupy.cuda.get_current_stream()
    idle_when_freed = []
    given = Foreign(cupy, X.astype(dtype), lambda: idle_when_freed.append(stream.done))
    np.testing.assert_allclose(fit.predict(given), fit.predict(X), atol=1e-11)
    assert idle_when_freed == [True] * pieces
