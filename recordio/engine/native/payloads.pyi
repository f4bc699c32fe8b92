from collections.abc import Iterable, Iterator

class Feed:
    """A batch of byte strings that a kernel can go through, on several threads."""

    def __len__(self) -> int: ...

class Payloads(Feed):
    """A batch of byte strings, held by address. Indexing gives read-only views."""

    @staticmethod
    def of(buffers: Iterable[bytes | memoryview]) -> Payloads: ...
    def __getitem__(self, row: int) -> memoryview: ...
    def __iter__(self) -> Iterator[memoryview]: ...
