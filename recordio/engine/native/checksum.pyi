METHOD: str
"""How this CPU computes CRCs."""

def crc32c(data: bytes | bytearray | memoryview, crc: int = 0) -> int:
    """The CRC32C of `data`, continuing from the CRC of what came before."""
