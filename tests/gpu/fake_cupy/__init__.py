"""A stand-in for CuPy, so that the GPU code runs on a CPU: NumPy for arrays, and the emulator for kernels.

It offers only names that CuPy has (test_emulated.py checks that), and is at least as strict. Fresh memory
holds NaN, and an array may be used only while its device is the current one. `counters.counting` tells
what a piece of code would ask of a card.
"""

import sys
from types import ModuleType

import numpy as np

from .. import emulator
from . import cublas, cuda
from .arrays import ndarray, on_device, unwrapped
from .counters import count

_AS_IN_NUMPY = """
    bool bool_ int8 int16 int32 int64 uint8 uint16 uint32 uint64 intp float16 float32 float64 complex64
    complex128 integer floating complexfloating signedinteger unsignedinteger number dtype e pi inf nan
    newaxis finfo iinfo isdtype issubdtype result_type can_cast broadcast_shapes
"""
_FUNCTIONS = """
    abs add all allclose any arange arccos arccosh arcsin arcsinh arctan arctan2 arctanh argmax argmin argsort
    array_equal ascontiguousarray asfortranarray bincount bitwise_and bitwise_or bitwise_xor broadcast_arrays
    broadcast_to ceil clip column_stack concatenate conj copysign cos count_nonzero cumprod cumsum diagonal
    diff divide dot einsum equal exp expand_dims expm1 eye flip floor floor_divide frexp full full_like
    greater greater_equal hypot invert isfinite isin isinf isnan ldexp left_shift less less_equal linspace log
    log1p log2 log10 logical_and logical_not logical_or logical_xor matmul matrix_transpose max maximum mean
    meshgrid min minimum moveaxis multiply negative nextafter nonzero not_equal ones ones_like outer positive
    power prod reciprocal remainder repeat reshape right_shift roll round searchsorted sign signbit sin sort
    sqrt square squeeze stack std subtract sum swapaxes take take_along_axis tan tanh tensordot tile trace
    transpose tril triu trunc unique var hstack vstack where zeros zeros_like copyto
"""
_PACKAGES = ("cupy", "cupyx", "cupy_backends")
_LINALG = "cholesky det eigh eigvalsh inv lstsq matrix_rank norm pinv qr slogdet solve svd"


class RawKernel:
    def __init__(self, code, name, options=()):
        self._kernel, self._shared = emulator.Kernel(code, name, options), {}
        self.name = name

    @property
    def max_dynamic_shared_size_bytes(self):
        return self._shared.get(cuda.current_device(), 48 * 1024)

    @max_dynamic_shared_size_bytes.setter
    def max_dynamic_shared_size_bytes(self, size):
        if size > cuda.Device().attributes["MaxSharedMemoryPerBlockOptin"]:
            raise emulator.LaunchError(f"the card has no {size} bytes of shared memory")
        self._shared[cuda.current_device()] = size

    def __call__(self, grid, block, args, *, shared_mem=0):
        if shared_mem > self.max_dynamic_shared_size_bytes:
            raise emulator.LaunchError(f"{shared_mem} bytes of shared memory were not asked for")
        scalars = {int: np.int64, float: np.float64}
        values = [
            scalars[type(value)](value) if type(value) in scalars else unwrapped(value) for value in args
        ]
        self._kernel(grid, block, values, shared_mem)
        cuda.launched(self.name)


def _array(obj, dtype=None, copy=True, order="K"):
    if isinstance(obj, ndarray):
        if not copy and obj.device == cuda.Device() and (dtype is None or obj.dtype == dtype):
            return obj
        cuda.get_current_stream()._catch_up()
        values = np.array(obj._values, dtype, order=order)
    else:
        values = np.array(obj, dtype, order=order)
    if isinstance(obj, ndarray) or values.ndim == 0:  # a scalar goes as the argument of a kernel
        cuda.launched("cupy.copy", min(values.size, 1))
    else:
        count(uploaded=values.nbytes)
    return ndarray(values.astype(values.dtype.newbyteorder("="), copy=False))


def _asarray(a, dtype=None, order=None):
    return _array(a, dtype, False, order or "K")


def _empty(shape, dtype=float, order="C"):
    cuda.get_current_stream()._catch_up()  # queued copies would keep freed arrays alive
    values = np.empty(shape, dtype, order)
    values.ravel("K").view(np.uint8).fill(1 if values.dtype == bool else 255)
    return ndarray(values)


def _empty_like(prototype, dtype=None, order="K", shape=None):
    return _empty(prototype.shape if shape is None else shape, dtype or prototype.dtype)


def _from_dlpack(array):
    (opened,) = array.__dlpack__(stream=1)
    return opened


def _module(name, **names):
    module = sys.modules[name] = ModuleType(name)
    module.__dict__.update(names, __path__=[])
    return module


def install():
    """Put the stand-in in CuPy's place, before any test or backend has imported it."""
    if getattr(sys.modules.get("cupy"), "ndarray", None) is ndarray:
        return
    for name in [name for name in sys.modules if name.partition(".")[0] in _PACKAGES]:
        del sys.modules[name]  # Zarr's pytest plugin imports the real one
    if "dask.array" in sys.modules:
        sys.modules["dask.array"].register_chunk_type(ndarray)
    _module("cupyx")  # Dask looks in it for sparse arrays, and the real one would not import
    _module("cupy.cuda.device", Device=cuda.Device)
    _module("cupy_backends")
    _module("cupy_backends.cuda")
    _module("cupy_backends.cuda.libs", cublas=cublas)
    _module(
        "cupy",
        __version__="14.0.0",
        cuda=_module("cupy.cuda", **cuda.NAMES),
        fft=_module("cupy.fft"),
        linalg=_module(
            "cupy.linalg",
            LinAlgError=np.linalg.LinAlgError,
            **{name: on_device(getattr(np.linalg, name)) for name in _LINALG.split()},
        ),
        RawKernel=RawKernel,
        ndarray=ndarray,
        array=_array,
        asarray=_asarray,
        asnumpy=lambda a: a.get() if isinstance(a, ndarray) else np.asarray(a),
        empty=_empty,
        ndim=lambda a: a.ndim,
        shape=lambda a: a.shape,
        size=lambda a: a.size,
        empty_like=_empty_like,
        from_dlpack=_from_dlpack,
        get_default_memory_pool=cuda.MemoryPool,
        **{name: getattr(np, name) for name in _AS_IN_NUMPY.split()},
        **{name: on_device(getattr(np, name), name) for name in _FUNCTIONS.split()},
    )
