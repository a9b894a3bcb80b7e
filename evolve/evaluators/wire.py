"""Encode values for another process. Only data crosses, and any bytes decode to plain values or are refused.

The encoding is msgpack. A message on a socket is its length followed by its bytes.
NumPy is imported where it is used, since the engine sends no arrays and must start fast.
"""

import math
import re
import socket
import struct
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, NoReturn

import msgpack

HEADER = struct.Struct("!Q")  # This holds a message's length.
MAX_CONTAINERS = 2**22  # An empty list takes one byte on the wire, but 56 in memory.
MAX_HANDLES = 2**16  # A handle takes a few bytes on the wire, but a thousand in memory.
MAX_EMPTY_SHAPE = 2**24  # An array of shape (n, 0) takes no bytes on the wire, but makes n lists in a scorer.
_MAX_DIMENSIONS = 64  # NumPy allows no more.
_LARGE_ARRAY_BYTES = 2**16
_SHORT_MESSAGE_BYTES = 256
_FIRST_BUFFER_BYTES = 256  # A packer's buffer grows as needed, and a small one is quicker to get.

# A value of a type that msgpack lacks is sent as a list that starts with one of these tags.
_TAGS = tuple(msgpack.ExtType(code, b"") for code in range(10))
_TUPLE, _INTEGER, _COMPLEX, _ARRAY, _SCALAR, _OBJECTS, _RECORDS, _SHARED, _HANDLE, _NUMBER = _TAGS
_TAG_START = b"\xc7\x00"  # msgpack begins each of these tags with these bytes.
_TAG_BYTE = _TAG_START[0]  # A search for one byte is quicker than a search for both.
# This matches the dtypes of fixed size that hold no Python objects, such as "<f8" and "<M8[ns]".
_DTYPE = re.compile(r"[<>|][biufcSUmM][1-9]\d{,8}(\[([1-9]\d{,8})?[A-Za-z]{1,2}\])?", re.ASCII)
# NumPy's commonest scalars are sent as their type's name and a Python number, which is quicker than an array.
_NUMBER_TYPES: dict[str, type] = {"int64": int, "float64": float, "bool": bool}
# An instance of a subclass of one of these types is sent as the plain type.
_PLAIN_TYPES: dict[type, type] = {Mapping: dict, list: list, float: float, bytes: bytes}

# Such a function says where a value lies in a shared buffer, or returns None if it lies in none.
LocateShared = Callable[[Any], list[Any] | None]
# Such a function gives the number and the name by which a candidate's object is known, or else None.
Refer = Callable[[Any], list[Any] | None]
# Such a function turns that number and name into the object, or into a handle on it.
Resolve = Callable[[int, Any], Any]


class Refused(ValueError):
    """A value is not data, or it is past a limit."""


class TooDeep(Refused):
    """A value is nested more deeply than is allowed."""


def _damaged(detail: str) -> Refused:
    return Refused(f"the message is damaged ({detail})")


@dataclass(frozen=True)
class ByReference:
    """A value that is to be sent as a reference, even if it could be sent as data."""

    value: Any


def encode(value: Any, shared: LocateShared | None = None) -> bytes:
    """Return the value as bytes. Of an array that `shared` finds in a buffer, only the place is sent."""
    return Encoder(shared).encode(value)


class Encoder:
    """What `encode` does, for many values in a row. To set up takes longer than to encode a small value."""

    def __init__(self, shared: LocateShared | None = None, refer: Refer | None = None) -> None:
        """What is not data is refused, unless `refer` gives a reference to it."""

        def locate_or_tag(item: Any) -> Any:
            place = shared(item) if shared else None
            return [_SHARED, *place] if place else _tag(item, refer)

        self._new_packer = partial(
            msgpack.Packer,
            default=locate_or_tag,
            strict_types=True,
            unicode_errors="surrogatepass",
            buf_size=_FIRST_BUFFER_BYTES,
        )
        self._pack = self._new_packer().pack

    def encode(self, value: Any) -> bytes:
        try:
            packed: bytes = self._pack(value)
        except ValueError as error:
            if "recursion" in str(error):
                raise TooDeep from None
            raise Refused(str(error)) from None
        if len(packed) > _LARGE_ARRAY_BYTES:  # A packer would keep all the memory that it has needed.
            self._pack = self._new_packer().pack
        return packed


def _tag(value: Any, refer: Refer | None) -> Any:
    """Turn a value that msgpack cannot encode into a tagged list, or into a plain type that it can."""
    if isinstance(value, tuple):
        return [_TUPLE, *value]
    import numpy as np

    if isinstance(value, np.ndarray):
        if value.dtype.names:
            return [_RECORDS, value.shape, {name: value[name] for name in value.dtype.names}]
        if value.dtype.kind in "OT":  # It holds Python objects, or strings of any length.
            return [_OBJECTS, value.shape, value.ravel().tolist()]
        return [_ARRAY, value.dtype.str, list(value.shape), _bytes_of(np.asarray(value))]
    if isinstance(value, np.generic):
        name = type(value).__name__
        if name in _NUMBER_TYPES:
            return [_NUMBER, name, _NUMBER_TYPES[name](value)]
        return [_SCALAR, np.asarray(value)]
    if isinstance(value, int):
        return [_INTEGER, value.to_bytes(value.bit_length() // 8 + 1, signed=True)]
    if isinstance(value, complex):
        return [_COMPLEX, value.real, value.imag]
    if isinstance(value, str):
        return "".join(value)
    for base, plain_type in _PLAIN_TYPES.items():
        if isinstance(value, base):
            return plain_type(value)
    if refer and (reference := refer(value.value if type(value) is ByReference else value)):
        return [_HANDLE, *reference]
    raise Refused(f"a {type(value).__name__} is not data: use numbers, text, lists, tuples, dicts or arrays")


def _bytes_of(array: Any) -> Any:
    """Return the array's bytes. A large one is not copied, since fresh memory is the greatest cost here."""
    if array.nbytes < _LARGE_ARRAY_BYTES or not array.flags.c_contiguous:
        return array.tobytes()
    return array.reshape(-1).view("u1").data


def decode(
    data: bytes | bytearray,
    depth: int = 1000,
    shared: Callable[..., Any] | None = None,
    resolve: Resolve | None = None,
) -> Any:
    """Return the value that the bytes encode. Raise Refused if they are damaged or pass a limit.

    Only a candidate passes `shared`, which turns a place in a shared buffer back into an array.
    A reference to an object is refused unless there is `resolve`.
    """
    # Each level of nesting takes a byte. So a short message that has no tags can pass no limit.
    length = len(data)
    if (
        length <= depth
        and length <= _SHORT_MESSAGE_BYTES
        and (_TAG_BYTE not in data or data.find(_TAG_START) < 0)
    ):
        try:
            return msgpack.unpackb(data, ext_hook=_refuse_tag, timestamp=1)
        except (ValueError, TypeError, msgpack.UnpackException):
            pass  # The decoder below reads what is unusual, and says what is wrong with the rest.
    decoder = _Decoder(shared, resolve)
    try:
        if length > _SHORT_MESSAGE_BYTES:
            _check_complete(data)
        value = msgpack.unpackb(
            data,
            ext_hook=decoder.read_tag,
            list_hook=decoder.read_list,
            object_hook=decoder.count_container,
            strict_map_key=False,
            timestamp=1,  # This reads a timestamp as a float, so that no object of msgpack's gets through.
            unicode_errors="surrogatepass",
        )
    except msgpack.StackError:
        raise TooDeep from None
    except Refused:
        raise
    except (ValueError, TypeError, OverflowError, MemoryError, msgpack.UnpackException) as error:
        raise _damaged(type(error).__name__) from None
    if decoder.unused_tags:
        raise _damaged("a stray tag")
    if decoder.containers > depth and _is_deeper(value, depth):
        raise TooDeep
    return value


def _refuse_tag(code: int, data: bytes) -> NoReturn:
    raise _damaged("an unknown tag")


def _check_complete(data: bytes | bytearray) -> None:
    """Go through the message without building anything, and raise if it ends too soon.

    Otherwise a header that promises millions of items would get memory for them.
    """
    unpacker = msgpack.Unpacker(max_buffer_size=len(data))
    unpacker.feed(data)
    unpacker.skip()


class _Decoder:
    """The hooks that msgpack calls while it decodes one message, and what they have counted."""

    def __init__(self, shared: Callable[..., Any] | None, resolve: Resolve | None) -> None:
        self._shared = shared
        self._resolve = resolve
        self._handles = 0
        self.containers = 0
        self.unused_tags = 0  # A tag is used when it is found at the start of a list.

    def read_tag(self, code: int, data: bytes) -> Any:
        if data or not 0 <= code < len(_TAGS):
            raise _damaged("an unknown tag")
        self.unused_tags += 1
        return _TAGS[code]

    def count_container(self, container: Any) -> Any:
        self.containers += 1
        if self.containers > MAX_CONTAINERS:
            raise Refused(f"it holds more than the limit of {MAX_CONTAINERS} lists, tuples and dicts")
        return container

    def read_list(self, items: list[Any]) -> Any:
        """Return the list, or the value that it stands for if it starts with a tag."""
        self.count_container(items)
        if not items or type(items[0]) is not msgpack.ExtType:
            return items
        self.unused_tags -= 1
        tag = items.pop(0)
        if tag is _TUPLE:
            return tuple(items)
        if tag is _SHARED and self._shared:
            return self._shared(*items)
        import numpy as np

        match items:
            case [str(name), number] if tag is _NUMBER and type(number) is _NUMBER_TYPES.get(name):
                return getattr(np, name)(number)
            case [str(dtype), list(shape), bytes(data)] if tag == _ARRAY and _DTYPE.fullmatch(dtype):
                return _plain_array(dtype, shape, data)
            case [np.ndarray(shape=()) as array] if tag == _SCALAR:
                return array[()]
            case [int(number), str() | None as name] if tag == _HANDLE and self._resolve:
                self._handles += 1
                if self._handles > MAX_HANDLES:
                    raise Refused(f"it holds more than the limit of {MAX_HANDLES} objects that are not data")
                return self._resolve(number, name)
            case [bytes(data)] if tag == _INTEGER:
                return int.from_bytes(data, signed=True)
            case [float(real), float(imaginary)] if tag == _COMPLEX:
                return complex(real, imaginary)
            case [tuple(shape), list(objects)] if tag == _OBJECTS:
                return np.fromiter(objects, object, len(objects)).reshape(_checked_shape(shape))
            case [tuple(shape), dict(fields)] if tag == _RECORDS and fields:
                return _structured_array(_checked_shape(shape), fields)
        raise _damaged("an unknown tag")


def _plain_array(dtype: str, shape: list[Any], data: bytes) -> Any:
    """Return a writable array of these bytes, in which every element is a valid value of its type."""
    import numpy as np

    array = np.frombuffer(data, dtype).reshape(_checked_shape(shape))
    if array.dtype.kind == "b":  # A bool that is neither 0 nor 1 would count double in a sum.
        return np.array(array.view(np.uint8) != 0)
    if array.dtype.kind == "U":
        byte_order = dtype[0]
        code_points = np.frombuffer(data, f"{byte_order}u4")
        if code_points.max(initial=0) > sys.maxunicode:
            raise _damaged("a character beyond Unicode")
    return np.array(array)


def _checked_shape(shape: Any) -> tuple[int, ...]:
    if len(shape) > _MAX_DIMENSIONS or not all(type(n) is int and 0 <= n < 2**63 for n in shape):
        raise _damaged("an array's shape")
    if 0 in shape and math.prod(length for length in shape if length) > MAX_EMPTY_SHAPE:
        raise Refused("it holds an empty array of absurd shape")
    return tuple(shape)


def _structured_array(shape: tuple[int, ...], fields: dict[Any, Any]) -> Any:
    """Put a structured array together from one array for each of its fields."""
    import numpy as np

    dimensions = len(shape)
    layout = []
    for name, field in fields.items():
        if type(field) is not np.ndarray or field.shape[:dimensions] != shape:
            raise _damaged("a structured array")
        layout.append((name, field.dtype, field.shape[dimensions:]))
    array = np.empty(shape, layout)
    for name, field in fields.items():
        array[name] = field
    return array


def _is_deeper(value: Any, depth: int) -> bool:
    """Return whether the value has more than `depth` levels of containers."""
    import numpy as np

    container_types = {list, tuple, dict, np.ndarray, np.void}
    level = [value] if type(value) in container_types else []
    for _ in range(depth):
        items = chain.from_iterable(map(_contents, level))
        level = [item for item in items if type(item) in container_types]
        if not level:
            break
    return bool(level)


def _contents(container: Any) -> Any:
    """Return the items directly inside a container that could be containers themselves."""
    if type(container) is dict:
        return chain(container, container.values())
    if type(container) in (list, tuple):
        return container
    if container.dtype.names:
        return [container[name] for name in container.dtype.names]
    return container.ravel() if container.dtype == object else ()


def frame(value: Any, shared: LocateShared | None = None) -> bytes:
    """Return the value as it is written to a socket, with its length before it."""
    return with_length(encode(value, shared))


def with_length(data: bytes) -> bytes:
    return HEADER.pack(len(data)) + data


def send(connection: socket.socket, value: Any) -> None:
    connection.sendall(frame(value))


def receive(connection: socket.socket) -> Any:
    """Return the next value from a process that is trusted. Raise EOFError once that process has gone."""
    return decode(receive_bytes(connection))


def receive_bytes(connection: socket.socket) -> bytes:
    """Return the next message without decoding it."""
    [length] = HEADER.unpack(_receive_exactly(connection, HEADER.size))
    return _receive_exactly(connection, length)


def _receive_exactly(connection: socket.socket, count: int) -> bytes:
    parts = []
    while count:
        part = connection.recv(count, socket.MSG_WAITALL)
        if not part:
            raise EOFError
        parts.append(part)
        count -= len(part)
    return b"".join(parts)
