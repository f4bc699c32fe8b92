"""Knowing GZIP and ZLIB by content, and expanding them."""

import gzip
import io
import random
import zlib

import pytest
from support.tfrecords import framed

from recordio.formats.tfrecord.compression import BrokenStreamError, detect, expand

DATA = framed([b"one", b"two"])


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (DATA, "none"),
        (b"", "none"),
        (framed([bytes(35615)]), "none"),
        (framed([bytes(559903)]), "none"),
        (framed([bytes(0x9C78)]), "none"),
        (gzip.compress(DATA), "gzip"),
        (gzip.compress(b""), "gzip"),
        (gzip.compress(DATA[:5]) + gzip.compress(DATA[5:]), "gzip"),
        (zlib.compress(DATA), "zlib"),
        (zlib.compress(DATA, 1), "zlib"),
        (gzip.compress(b'{"json": "lines"}\n'), None),
        (b"x^2 is text that starts as zlib does", None),
        (b"short", None),
    ],
    ids=lambda value: len(value) if isinstance(value, bytes) else value,
)
def test_compression_is_known_by_content(content, expected):
    assert detect(io.BytesIO(content)) == expected


def test_chunks_stay_small_however_far_the_data_expands():
    chunks = list(expand(io.BytesIO(gzip.compress(bytes(10**6))), "gzip", 4096))
    assert max(map(len, chunks)) == 4096
    assert b"".join(chunks) == bytes(10**6)


def test_members_are_joined_and_zero_padding_is_ignored():
    content = gzip.compress(b"ab") + gzip.compress(b"") + gzip.compress(b"cd") + bytes(100_000)
    assert b"".join(expand(io.BytesIO(content), "gzip")) == b"abcd"


@pytest.mark.parametrize("ending", [b"", b"12345678"], ids=["cut", "wrong trailer"])
def test_everything_before_a_fault_comes_out_and_then_the_error(ending):
    data = random.Random(0).randbytes(1000) * 50
    chunks = []
    with pytest.raises(BrokenStreamError):
        chunks.extend(expand(io.BytesIO(gzip.compress(data)[:-8] + ending), "gzip"))
    assert b"".join(chunks) == data
