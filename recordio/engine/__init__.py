"""The loops that run once per record. They know buffers and integers, not files or datasets.

Each module in `native` has a twin of the same name and interface in `portable`. Import one so:

    if TYPE_CHECKING or engine.COMPILED:
        from recordio.engine.native import frames
    else:
        from recordio.engine.portable import frames
"""

import importlib
import os
import warnings

from recordio.arguments import one_of


def _use_compiled() -> bool:
    wanted = os.environ.get("RECORDIO_ENGINE") or None
    if wanted and one_of("RECORDIO_ENGINE", wanted, ("compiled", "portable")) == "portable":
        return False
    try:
        importlib.import_module("recordio.engine.native.gather")
    except ImportError as error:
        if wanted:
            raise
        warnings.warn(
            f"recordio's compiled engine is unavailable ({error}), so the much slower portable "
            "one runs. Reinstall with a C compiler, or accept it with RECORDIO_ENGINE=portable.",
            RuntimeWarning,
            stacklevel=2,
        )
        return False
    return True


COMPILED = _use_compiled()
NAME = "compiled" if COMPILED else "portable"
