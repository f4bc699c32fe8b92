def copy_mapped(data: memoryview) -> bytes | None:
    """A copy of part of a mapped file. None if the file has lost any of those pages."""
