from collections.abc import Iterable


class Payloads(list[memoryview]):
    @staticmethod
    def of(buffers: Iterable[bytes | memoryview]) -> "Payloads":
        return Payloads(memoryview(buffer).toreadonly() for buffer in buffers)
