import errno
import os


def copy_mapped(data: memoryview) -> bytes | None:
    """Python can't survive a SIGBUS, so the kernel does the copying, through a pipe."""
    pieces = []
    outlet, inlet = os.pipe()
    try:
        os.set_blocking(inlet, False)
        while data:
            size = os.write(inlet, data[:65536])
            pieces.append(os.read(outlet, size))
            data = data[size:]
    except OSError as error:
        if error.errno != errno.EFAULT:
            raise
        return None
    finally:
        os.close(inlet)
        os.close(outlet)
    return b"".join(pieces)
