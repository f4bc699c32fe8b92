"""Decoding records of bytes as tf.train.Examples, whichever container holds them."""

import itertools
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from recordio.errors import CorruptionError
from recordio.formats.planning.files import SourceError
from recordio.formats.planning.pieces import Piece, Source, Wrapper
from recordio.formats.tfrecord.codecs import Codec, fitted, suggested_codec
from recordio.reading.options import ReadOptions

_SAMPLE_RECORDS = 8


@dataclass(frozen=True)
class _DecodedPiece(Wrapper):
    codec: Codec

    def records(self) -> Iterator[Any]:
        decoder = self.codec.decoder(ReadOptions())
        for number, payload in enumerate(self.whole.records()):
            try:
                record = decoder.decode(payload) if decoder else payload
            except ValueError as error:
                raise SourceError(f"{self.place(number)} can't be decoded: {error}.") from None
            yield record


def _sample(pieces: Sequence[Piece]) -> list[bytes]:
    return list(itertools.islice((r for piece in pieces for r in piece.records()), _SAMPLE_RECORDS))


def suggest_codec(path: str, pieces: Sequence[Piece]) -> None:
    try:
        codec = suggested_codec(_sample(pieces))
    except CorruptionError:
        return  # whoever reads that record will hear of it
    if codec:
        message = f"The records of {path} stay bytes. To decode them, add --codec {codec}."
        warnings.warn(message, stacklevel=2)


def with_decoder(source: Source, codec: Codec) -> Source:
    pieces: list[Piece] = [_DecodedPiece(p.path, p.size, p.count, p, codec) for p in source.pieces]
    return replace(source, pieces=pieces, codec="msgpack")


def decoded(path: str, source: Source, codec: str | None) -> Source:
    if codec is None:
        suggest_codec(path, source.pieces)
    if codec in (None, "bytes"):
        return source
    return with_decoder(source, fitted(str(codec), {}, path, partial(_sample, source.pieces)))
