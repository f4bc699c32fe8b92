"""Files as ranges of bytes, wherever they lie."""
