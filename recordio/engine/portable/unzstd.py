import threading

import zstandard

from recordio.engine.constants import EXPANSION_ALLOWANCE, MAX_EXPANSION, MAX_RECORD_SIZE


class Decompressor:
    def __init__(self, dictionary: bytes) -> None:
        self._dictionary = zstandard.ZstdCompressionDict(dictionary) if dictionary else None
        self._per_thread = threading.local()
        try:
            self._context()
        except zstandard.ZstdError as error:
            raise ValueError("not a zstd dictionary") from error

    def _context(self) -> zstandard.ZstdDecompressor:
        if not hasattr(self._per_thread, "context"):
            self._per_thread.context = zstandard.ZstdDecompressor(self._dictionary)
        context: zstandard.ZstdDecompressor = self._per_thread.context
        return context

    def expand(self, payload: bytes | memoryview) -> bytes | None:
        limit = min(MAX_RECORD_SIZE, EXPANSION_ALLOWANCE + MAX_EXPANSION * len(payload))
        try:
            if 0 < zstandard.frame_content_size(payload) <= limit:
                return self._context().decompress(payload)
        except zstandard.ZstdError:
            pass
        return None
