class Decompressor:
    """A parsed zstd dictionary (b"" for none) that all threads share. ValueError if it is bad."""

    def __init__(self, dictionary: bytes) -> None: ...
    def expand(self, payload: bytes | memoryview) -> bytes | None:
        """The record; None if the payload is no zstd frame, or declares a size past the limits."""
