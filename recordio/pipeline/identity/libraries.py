"""Telling a user's own code from what was installed."""

import os
import sys
import sysconfig
from types import CodeType, ModuleType

_STANDARD_LIBRARY = sysconfig.get_path("stdlib") + os.sep
_INSTALLED = (f"{os.sep}site-packages{os.sep}", f"{os.sep}dist-packages{os.sep}")


def is_library(value: CodeType | type | ModuleType) -> bool:
    """Whether it comes from Python, an installed package or recordio."""
    if isinstance(value, CodeType):
        return _is_installed(value.co_filename)
    module = sys.modules.get(value.__module__) if isinstance(value, type) else value
    if module is None:
        return False  # a script that was run, and not imported
    # Not getattr, which would make a lazy module load.
    about = object.__getattribute__(module, "__dict__")
    name, path = about.get("__name__", ""), about.get("__file__")
    if name in ("__main__", "__mp_main__"):
        return False
    package = name.partition(".")[0]
    if path is None:
        return package in sys.stdlib_module_names or "__path__" not in about
    return is_ours(name) or _is_installed(path)


def is_ours(module_name: object) -> bool:
    return str(module_name).partition(".")[0] == "recordio"


def _is_installed(path: str) -> bool:
    return path.startswith((_STANDARD_LIBRARY, "<frozen ")) or any(p in path for p in _INSTALLED)
