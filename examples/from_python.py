#!/usr/bin/env python3
"""Calls cumatrix through ctypes, on NumPy's memory and on a PyTorch CUDA tensor's.

Usage: from_python.py [PATH-TO-libcumatrix.so]
"""

import ctypes
import importlib
import importlib.util
import sys
from ctypes import c_char_p, c_int32, c_int64, c_void_p

import numpy as np

FLOAT, HOST = 0, 0


class CuMatrix(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("rows", c_int64),
        ("cols", c_int64),
        ("stride", c_int64),
        ("dtype", c_int32),
        ("device", c_int32),
        ("private", c_int64 * 3),
    )


library = ctypes.CDLL(sys.argv[1] if len(sys.argv) > 1 else "libcumatrix.so.0")
library.CuMatrix_Wrap.argtypes = (c_void_p, c_int64, c_int64, c_int64, c_int32, c_int32)
library.CuMatrix_Wrap.restype = CuMatrix
library.CuMatrix_ApplySoftMaxPerRow.argtypes = (CuMatrix,)
library.CuDevice_SetStream.argtypes = (c_int32, c_void_p)
library.CuError_Message.restype = c_char_p


def check(status: int) -> None:
    if status != 0:
        raise RuntimeError(library.CuError_Message().decode())


def on_numpy() -> None:
    x = np.random.default_rng(1).normal(size=(4, 7)).astype(np.float32)
    wanted = np.exp(x) / np.exp(x).sum(axis=1, keepdims=True)
    m = library.CuMatrix_Wrap(x.ctypes.data, *x.shape, x.strides[0] // x.itemsize, FLOAT, HOST)
    check(library.CuMatrix_ApplySoftMaxPerRow(m))
    np.testing.assert_allclose(x, wanted, rtol=1e-5)
    print("NumPy agrees")


def on_pytorch() -> None:
    torch = importlib.import_module("torch")
    if not torch.cuda.is_available():
        return
    x = torch.randn(4, 7, device="cuda")
    wanted = x.softmax(dim=1)
    gpu = library.CuDevice_Gpu(x.device.index)
    # On PyTorch's own stream, neither side has to wait for the other.
    check(library.CuDevice_SetStream(gpu, torch.cuda.current_stream().cuda_stream))
    m = library.CuMatrix_Wrap(x.data_ptr(), *x.shape, x.stride(0), FLOAT, gpu)
    check(library.CuMatrix_ApplySoftMaxPerRow(m))
    torch.testing.assert_close(x, wanted)
    print("PyTorch agrees")


on_numpy()
if importlib.util.find_spec("torch") is not None and library.CuDevice_GpuCount() > 0:
    on_pytorch()
