"""Keeps each test from depending on which others ran before it. conftest.py applies all this."""

import gc
import importlib
import multiprocessing
import pkgutil
import threading
import tracemalloc
import warnings
from contextlib import suppress

_earlier = set()


def import_whole_package():
    """The package imports its parts on first use, so they would differ from one order to another.

    That matters twice: the first test to use a part would count its import as memory, and
    Hypothesis draws examples from the constants of whichever modules are loaded.
    """
    for name in "recordio", "recordio_cli":
        _import_within(importlib.import_module(name))


def _import_within(package):
    for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        if module.name.endswith((".torch", ".ray", ".huggingface", ".lightning", ".accelerate")):
            continue  # they take seconds, and only tests/integration uses them
        with suppress(ImportError):  # an extra, or the compiled engine, may be absent
            imported = importlib.import_module(module.name)
            if module.ispkg:
                _import_within(imported)


def start_afresh():
    """Finalize earlier tests' garbage now, and note the threads and processes that they left."""
    if tracemalloc.is_tracing():
        tracemalloc.stop()
    _earlier.clear()
    # A finalizer may warn or touch the disk, and would do so in the middle of some later test.
    with warnings.catch_warnings(action="ignore"):
        gc.collect()
    gc.freeze()  # so that the next collection looks only at what is new, and takes no time
    _earlier.update(threading.enumerate(), multiprocessing.active_children())


def new_threads():
    """The running threads that this test started."""
    return [thread for thread in threading.enumerate() if thread not in _earlier]


def new_children():
    return [child for child in multiprocessing.active_children() if child not in _earlier]
