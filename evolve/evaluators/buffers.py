"""Share arrays and tensors with a candidate, on memory that the scorer owns and the candidate maps.

The scorer has a `Lender`, which makes the buffers and says where in them a value lies.
The candidate has a `Borrower`, which turns that back into a value. Places are never sent the other way.
"""

import ctypes
import fcntl
import itertools
import math
import mmap
import operator
import os
import sys
import tempfile
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from evolve.evaluators import cuda

# A Python that was built against an old C library, as conda's is, has none of these in `os` or `fcntl`.
_CLOSE_ON_EXEC = 1  # MFD_CLOEXEC
_ALLOW_SEALING = 2  # MFD_ALLOW_SEALING
_ADD_SEALS = 1033  # F_ADD_SEALS
_FIXED_SIZE = 7  # F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW
_MAP_FAILED = ctypes.c_void_p(-1).value
_FIXED_SIZE_KINDS = "biufcSUmM"  # These are NumPy's kinds of numbers, text and times.

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_void_p
_libc.mmap.argtypes = (
    ctypes.c_void_p,  # address
    ctypes.c_size_t,  # length
    ctypes.c_int,  # protection
    ctypes.c_int,  # flags
    ctypes.c_int,  # descriptor
    ctypes.c_long,  # offset
)
_libc.munmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t)


class MappedBuffer:
    """One buffer as this process maps it. It stays mapped for as long as any array or tensor lies on it."""

    def __init__(self, descriptor: int, size: int, device: str) -> None:
        self.size = size
        self.device = device
        if device == "cpu":
            self.address = _map(descriptor, size)
            weakref.finalize(self, _libc.munmap, self.address, size)
            self.__array_interface__ = self._interface()
        else:
            self.address = cuda.attach(descriptor, size, _current_gpu())
            weakref.finalize(self, cuda.detach, self.address, size)
            self.__cuda_array_interface__ = self._interface()

    def _interface(self) -> dict[str, Any]:
        """Describe the buffer to NumPy or torch as a writable array of bytes."""
        return {"shape": (self.size,), "typestr": "|u1", "data": (self.address, False), "version": 3}

    def view(self, dtype: str, shape: Sequence[int], strides: Sequence[int] | None, offset: int) -> Any:
        """Return an array on this buffer, or a tensor if the dtype is torch's.

        Strides and offset count bytes in an array and elements in a tensor, as those libraries do.
        """
        if not dtype.startswith("torch."):
            return np.ndarray(shape, dtype, np.asarray(self).data, offset, strides)
        import torch

        source = np.asarray(self) if self.device == "cpu" else self
        raw = torch.as_tensor(source, device=self.device)
        if raw.data_ptr() != self.address:
            raise RuntimeError("torch copied a shared buffer; make its GPU the current one before the call")
        flat = raw.view(getattr(torch, dtype.removeprefix("torch.")))
        if strides is None:
            return flat[: math.prod(shape)].view(shape).detach()
        return flat.as_strided(shape, strides, offset).detach()


def _map(descriptor: int, size: int) -> int:
    """Map the file and return its address. Python's mmap would keep a descriptor, which counts as disk."""
    access = mmap.PROT_READ | mmap.PROT_WRITE
    address: int = _libc.mmap(None, size, access, mmap.MAP_SHARED, descriptor, 0)
    if address == _MAP_FAILED:
        raise MemoryError(f"a shared buffer cannot be mapped: {os.strerror(ctypes.get_errno())}")
    return address


def _current_gpu() -> int:
    import torch

    torch.cuda.synchronize()  # This also makes the context that the calls to libcuda need.
    return int(torch.cuda.current_device())


def allocate(size: int, device: str) -> tuple[int, int]:
    """Allocate memory that can be shared, and return its file descriptor and its size after rounding up."""
    if device == "cuda":
        return cuda.allocate(size, _current_gpu())
    size += -size % mmap.PAGESIZE
    if not hasattr(_libc, "memfd_create"):
        with tempfile.TemporaryFile() as file:
            file.truncate(size)
            return os.dup(file.fileno()), size
    descriptor = _libc.memfd_create(b"evolve", _CLOSE_ON_EXEC | _ALLOW_SEALING)
    if descriptor < 0:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))
    os.ftruncate(descriptor, size)
    # If a candidate could shorten the file, the scorer would be killed by SIGBUS when it read the buffer.
    fcntl.fcntl(descriptor, _ADD_SEALS, _FIXED_SIZE)
    return descriptor, size


class Lender:
    """The scorer's side of the shared buffers of one evaluation. Each buffer is known by a number."""

    def __init__(self) -> None:
        self._numbers = itertools.count()
        self._buffers: weakref.WeakValueDictionary[int, MappedBuffer] = weakref.WeakValueDictionary()
        self.descriptors: dict[int, int] = {}  # Each buffer that the scorer still uses has one.

    def share(self, shape: int | Sequence[int], dtype: Any, device: str) -> Any:
        """Return zeros on a new buffer: a tensor for a dtype of torch's, and otherwise an array."""
        lengths = [operator.index(length) for length in np.atleast_1d(np.array(shape, object))]
        if min(lengths, default=0) < 0:
            raise ValueError(f"a shared buffer cannot have the shape {shape}")
        is_tensor = type(dtype).__module__ == "torch"
        if is_tensor:
            dtype_name = str(dtype)
        else:
            device = "cpu"
            dtype = np.dtype(dtype)
            dtype_name = dtype.str
            if dtype_name[1] not in _FIXED_SIZE_KINDS:
                raise TypeError(f"a shared buffer holds numbers or text of a fixed size, not {dtype}")
        buffer = self._new_buffer(max(1, math.prod(lengths) * dtype.itemsize), device)
        view = buffer.view(dtype_name, lengths, None, 0)
        return view.zero_() if device == "cuda" else view

    def _new_buffer(self, size: int, device: str) -> MappedBuffer:
        """Allocate a buffer and give it a number. Its descriptor is closed once nothing uses it."""
        descriptor, size = allocate(size, device)
        try:
            buffer = MappedBuffer(descriptor, size, device)
        except BaseException:
            os.close(descriptor)
            raise
        number = next(self._numbers)
        self._buffers[number] = buffer
        self.descriptors[number] = descriptor
        weakref.finalize(buffer, self._forget, number)
        return buffer

    def _forget(self, number: int) -> None:
        os.close(self.descriptors.pop(number))

    def locate(self, value: Any) -> list[Any] | None:
        """Return the arguments with which `Borrower.view` rebuilds the value, or None if it is not shared."""
        torch = sys.modules.get("torch")
        if isinstance(value, np.ndarray) and not value.dtype.names:
            device = "cpu"
            lowest_address = byte_bounds(value)[0]
            offset_unit = 1
            first_element = value.ctypes.data
            layout = [value.dtype.str, list(value.shape), list(value.strides)]
        elif torch and isinstance(value, torch.Tensor):
            device = value.device.type
            lowest_address = value.untyped_storage().data_ptr()
            offset_unit = value.element_size()
            first_element = lowest_address + value.storage_offset() * offset_unit
            layout = [str(value.dtype), list(value.shape), list(value.stride())]
        else:
            return None
        for number, buffer in self._buffers.items():
            if buffer.device == device and 0 <= lowest_address - buffer.address < buffer.size:
                offset = (first_element - buffer.address) // offset_unit
                return [number, buffer.size, device, *layout, offset]
        return None


class Borrower:
    """The candidate's side of the shared buffers."""

    def __init__(self) -> None:
        self.arrived: dict[int, int] = {}  # These are the descriptors of buffers that are not mapped yet.
        self._buffers: dict[int, MappedBuffer] = {}

    def view(self, number: int, size: int, device: str, *layout: Any) -> Any:
        """Return the array or tensor that `Lender.locate` described, and map its buffer if it is new."""
        if number not in self._buffers:
            self._buffers[number] = MappedBuffer(self.arrived[number], size, device)
            os.close(self.arrived.pop(number))
        return self._buffers[number].view(*layout)

    def forget(self, numbers: list[int]) -> None:
        """Let go of buffers that the scorer no longer uses."""
        for number in numbers:
            self._buffers.pop(number, None)
