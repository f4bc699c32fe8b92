"""What the reader needs of a format: a catalog of shards, each opened shard, and a decoder."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from recordio.engine.kernels import Decompressor, Payloads
from recordio.errors import CorruptionError
from recordio.ondisk import shard, zstd
from recordio.reading.options import ReadOptions
from recordio.splits.contents import SplitInfo
from recordio.storage.files import File

if TYPE_CHECKING:
    from recordio.engine.native.payloads import Feed


class OpenShard(NamedTuple):
    file: File
    codec: str
    frames_end: int
    offsets_file: File
    offsets_at: int
    """Where `offsets_file` has a u32 for each frame's start, and one for the end of the last."""
    crossings: bytes
    """A u64 for each multiple of 4 GiB: the number of the first offset at or past it."""
    salt: int = 0
    decompressor: Decompressor | None = None
    tfrecord: bool = False


class Decoder(Protocol):
    """Raises ValueError or TypeError for a malformed payload, which then counts as damage.

    A `recordio.Error` is the caller's mistake instead, and is passed on.
    """

    def decode(self, payload: bytes | memoryview) -> Any: ...

    def decode_all(self, payloads: Payloads) -> list[Any]: ...

    def collate(self, payloads: Payloads, pad: Any, threads: int) -> Any | None:
        """As `RecordSource.collate`."""
        return None

    def collate_alike(self, feed: "Feed", threads: int) -> Any | None:
        """A faster `collate`, for records like those that it had last; None for any others."""
        return None


class Catalog(Protocol):
    """One snapshot of a dataset. It is picklable, and holds nothing open."""

    @property
    def path(self) -> str: ...

    @property
    def splits(self) -> Mapping[str, SplitInfo]:
        """May hold one named "all", which is then the default and sets the order of `all`."""

    def filenames(self, split: str, numbers: list[int]) -> list[str]: ...

    def identity(self, split: str, number: int) -> str:
        """Names a shard's content, wherever it lies."""

    def open_shard(self, split: str, number: int) -> OpenShard:
        """Open a shard and check that it is the one that this snapshot means."""

    def decoder(self, codec: str, options: ReadOptions) -> Decoder | None:
        """None if the records are the payloads themselves."""


def describe_shard(file: File, trailer: shard.Trailer) -> OpenShard:
    """The reader's view of a shard in our own format."""
    description = trailer.header.description
    decompressor = None
    if description.compression:
        dictionary = shard.read_dictionary(file.path, trailer.header, file.read)
        try:
            decompressor = zstd.decompressor(dictionary)
        except ValueError:
            raise CorruptionError(
                f"{file.path}: its dictionary is not one that zstd can use.", file.path
            ) from None
    return OpenShard(
        file,
        description.codec,
        trailer.frames_end,
        file,
        trailer.frames_end,
        trailer.crossings,
        description.salt,
        decompressor,
    )
