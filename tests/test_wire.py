"""All data crosses unchanged, and any bytes give plain values or a refusal."""

import enum
from collections import Counter, namedtuple

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from evolve.evaluators import wire

text = st.text(st.characters(), max_size=8)  # lone surrogates too
shapes = hnp.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=3)
dtypes = hnp.scalar_dtypes() | hnp.byte_string_dtypes() | hnp.unicode_string_dtypes()
records = hnp.array_dtypes(hnp.integer_dtypes() | hnp.floating_dtypes(), max_size=3, allow_subarrays=True)
keys = (
    st.none() | st.booleans() | st.integers() | text | st.binary(max_size=8) | st.tuples(st.integers(), text)
)
leaves = st.one_of(
    keys,
    st.integers(-(2**200), 2**200),
    st.floats(),
    st.complex_numbers(),
    hnp.arrays(dtypes | records, shapes),
    hnp.arrays(dtypes, ()).map(lambda array: array[()]),
)
data = st.recursive(
    leaves,
    lambda inner: st.one_of(
        st.lists(inner, max_size=4),
        st.lists(inner, max_size=4).map(tuple),
        st.lists(inner, max_size=4).map(lambda items: np.fromiter(items, object, len(items))),
        st.dictionaries(keys, inner, max_size=4),
    ),
    max_leaves=6,
)
TUPLE, INTEGER, COMPLEX, ARRAY, SCALAR, OBJECTS, RECORDS = TAGS = [msgpack.ExtType(n, b"") for n in range(7)]


def described(value):
    """Types and contents in a form that compares, NaN too. Fails on anything that is not plain data."""
    kind = type(value)
    if kind in (list, tuple):
        return kind, [described(item) for item in value]
    if kind is dict:
        return kind, [described(pair) for pair in value.items()]
    if kind is np.ndarray or isinstance(value, np.generic):
        if value.dtype.names:
            return kind, value.shape, [(name, described(value[name])) for name in value.dtype.names]
        if value.dtype == object:
            return kind, value.shape, described(value.ravel().tolist())
        return kind, value.shape, value.dtype.str, repr(value.tolist())
    assert kind in (type(None), bool, int, float, complex, str, bytes)
    return kind, hex(value) if kind is int else repr(value)


def assert_plain_or_refused(message):
    try:
        value = wire.decode(message)
    except wire.Refused:
        return
    assert described(wire.decode(wire.encode(value))) == described(value)


@settings(max_examples=150)
@given(data)
def test_data_crosses_unchanged(value):
    assert described(wire.decode(wire.encode(value))) == described(value)


@settings(max_examples=300)
@given(st.binary(max_size=400))
def test_any_bytes_give_plain_values_or_a_refusal(message):
    assert_plain_or_refused(message)


@settings(max_examples=60)
@given(data, st.randoms(use_true_random=True))
def test_damaged_messages_give_plain_values_or_a_refusal(value, rng):
    for _ in range(100):
        message = bytearray(wire.encode(value))
        for _ in range(rng.randint(1, 3)):
            start = rng.randrange(len(message) + 1)
            message[start : start + rng.choice([0, 1, 1, 1, 9])] = rng.randbytes(rng.choice([0, 1, 1, 1, 4]))
        assert_plain_or_refused(message)


forged_parts = st.one_of(
    st.sampled_from(
        [*TAGS, "<f8", "|b1", "<U1", "|O8", "|V8", "<M8[s]", [], [1], [-1], [0, 2**40], bytes(8)]
    ),
    st.sampled_from([(), (1,), (2, 0), np.zeros(()), np.zeros(1), {"a": np.zeros(1)}, {0: np.zeros(1)}, 1.0]),
    st.binary(max_size=8),
)


@settings(max_examples=300)
@given(st.sampled_from(TAGS), st.lists(forged_parts, max_size=3))
def test_forged_tags_give_plain_values_or_a_refusal(tag, parts):
    assert_plain_or_refused(wire.encode([tag, *parts]))


@pytest.mark.parametrize(
    "forgery",
    [
        [ARRAY, "|O8", [1], bytes(8)],  # pointers
        [ARRAY, "<U1", [1], b"\xff" * 4],
        [ARRAY, "<M8[0s]", [1], bytes(8)],  # NumPy would divide by it
        [ARRAY, "<f8", [2**40, 0], b""],
        [ARRAY, "<f8", [2], bytes(8)],
        [1, TUPLE],
        {TUPLE: 1},
        msgpack.ExtType(99, b"pickle"),
    ],
)
def test_a_forgery_is_refused(forgery):
    with pytest.raises(wire.Refused):
        wire.decode(wire.encode(forgery))


@pytest.mark.parametrize("dtype", ["f8", ">i4", "?", "c16", "M8[s]", "U3"])
def test_large_arrays_cross_in_any_layout(dtype):
    array = np.arange(300 * 300).reshape(300, 300).astype(dtype)
    for sent in (array, array.T, array[::2]):
        received = wire.decode(wire.encode(sent))
        assert (received.dtype, received.flags.writeable) == (sent.dtype, True)
        assert np.array_equal(received, sent)


def test_a_forged_bool_counts_once():
    assert wire.decode(wire.encode([ARRAY, "|b1", [2], b"\x02\xff"])).view(np.uint8).tolist() == [1, 1]


@pytest.mark.parametrize("padding", [0, 1000])
def test_a_header_that_promises_billions_of_items_is_refused(padding):
    with pytest.raises(wire.Refused):
        wire.decode(b"\xdd\xff\xff\xff\xff" + bytes(padding))


def test_too_many_containers_are_refused(monkeypatch):
    monkeypatch.setattr(wire, "MAX_CONTAINERS", 300)
    assert wire.decode(wire.encode([[]] * 299)) == [[]] * 299
    with pytest.raises(wire.Refused, match="limit of 300"):
        wire.decode(wire.encode([[]] * 300))


def boxed(value, dtype):
    array = np.empty(1, dtype)
    (array["a"] if array.dtype.names else array)[0] = value
    return array


@pytest.mark.parametrize(
    ("wrap", "levels"),
    [
        (lambda value: [value], 1),
        (lambda value: (value,), 1),
        (lambda value: {0: value}, 1),
        (lambda value: boxed([value], object), 2),
        (lambda value: boxed([value], [("a", object)]), 3),
    ],
)
def test_the_depth_limit_is_exact(wrap, levels):
    value = 0
    for _ in range(20):
        value = wrap(value)
    assert described(wire.decode(wire.encode(value), 20 * levels)) == described(value)
    with pytest.raises(wire.TooDeep):
        wire.decode(wire.encode(value), 20 * levels - 1)


def test_endless_nesting_is_too_deep():
    loop = []
    loop.append(loop)
    with pytest.raises(wire.TooDeep):
        wire.encode(loop)
    with pytest.raises(wire.TooDeep):
        wire.decode(b"\x91" * 100_000 + b"\x00")


def test_subclasses_arrive_as_their_plain_types():
    colour, point = enum.IntEnum("Colour", "RED"), namedtuple("Point", "x y")
    sent = [colour.RED, point(1, 2), Counter("aa"), type("Real", (float,), {})(0.5), bytearray(b"x")]
    assert described(wire.decode(wire.encode(sent))) == described([1, (1, 2), {"a": 2}, 0.5, b"x"])


@pytest.mark.parametrize("value", [object(), {1}, print, [range(3)], np.array([object()])])
def test_what_is_not_data_is_refused(value):
    with pytest.raises(wire.Refused, match="is not data"):
        wire.encode(value)
