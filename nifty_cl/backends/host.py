"""The CPU: NumPy, with ducc0 for Fourier transforms."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..base import memory
from ..base.dtypes import accumulator, summable
from . import host_fft
from .protocol import CPU, Backend, Function, Raw, Shape, Transform


class HostBackend(Backend):
    device_id = -1
    name = "host"
    capabilities = CPU

    def is_array(self, value: Any) -> bool:
        return isinstance(value, np.ndarray)

    def empty(self, shape: Shape, dtype: np.dtype) -> Raw:
        return np.empty(shape, dtype)

    def full(self, shape: Shape, value: Any, dtype: np.dtype) -> Raw:
        memory.require_memory(f"an array of shape {shape}", math.prod(shape) * dtype.itemsize)
        return np.full(shape, value, dtype)

    def copy_from(self, raw: Raw, source: Backend) -> Raw:
        return source.download(raw)

    def download(self, raw: Raw, out: np.ndarray | None = None) -> np.ndarray:
        return raw

    def call(self, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        return function(*args, **kwargs)

    def may_share_memory(self, first: Raw, second: Raw) -> bool:
        return bool(np.may_share_memory(first, second))

    def fourier(
        self, transform: Transform, raw: Raw, out: Raw = None, destroy: bool = False
    ) -> Raw:
        if out is None:
            out = np.empty(*transform.result(raw.shape, raw.dtype))
            # ducc0 chooses its code by the strides, and the bits should not depend on them.
            raw = np.require(raw, requirements="CA")
        if out.size:
            host_fft.fourier(transform, raw, out, destroy)
        return out

    def sparse_product(
        self, starts: Raw, columns: Raw, weights: Raw, raw: Raw, out: Raw = None
    ) -> Raw:
        from scipy.sparse import csr_array

        before, width, after = raw.shape
        rows = len(starts) - 1
        dtype = summable(raw.dtype if weights is None else np.result_type(raw, weights))
        ones = np.float64 if dtype.kind in "fc" else dtype
        entries = np.ones(len(columns), ones) if weights is None else weights
        vectors = raw.transpose(1, 0, 2).reshape(width, before * after)
        matrix = csr_array((entries, columns, starts), shape=(rows, width))
        product = matrix @ vectors.astype(accumulator(dtype) or dtype, copy=False)
        product = product.reshape(rows, before, after).transpose(1, 0, 2)
        if out is None:
            return np.ascontiguousarray(product, dtype)
        out[...] = product
        return out

    def host_routine(self, function: Function, *raws: Raw) -> Any:
        return function(*raws)

    def dlpack(self, raw: Raw, **options: Any) -> Any:
        return raw.__dlpack__(**options)

    def address(self, raw: Raw) -> int:
        return int(raw.__array_interface__["data"][0])

    def alias(self, raw: Raw, offset: int, shape: Shape, dtype: np.dtype) -> Raw:
        return np.ndarray(shape, dtype, raw, offset)

    def free_memory(self) -> int:
        return memory.free_memory()


HOST = HostBackend()
