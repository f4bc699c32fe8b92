"""Gives each `map` process random numbers of its own from `random`, numpy and torch.

Children would otherwise all start from one state: the parent's, or the one that the script sets
when it is imported again. The seeds follow from the parent's generators without drawing from them,
so a script that seeds those gives each process the same seed in every run.
"""

import hashlib
import itertools
import pickle
import random
import signal
import sys
from typing import Any

import numpy as np

Seeds = dict[str, int]

# Seeding takes microseconds, unless it hangs.
_PATIENCE_SECONDS = 2
_children = itertools.count()


def new_seeds() -> Seeds:
    """For one child. A library that isn't imported yet will seed itself."""
    states: dict[str, Any] = {"random": random.getstate()}
    if "numpy.random" in sys.modules:
        states["numpy"] = np.random.get_state(legacy=False)
    if generator := getattr(sys.modules.get("torch"), "default_generator", None):
        states["torch"] = generator.get_state().tolist()
    child = next(_children)
    digests = {name: hashlib.sha256(pickle.dumps((child, at))) for name, at in states.items()}
    return {name: int.from_bytes(digest.digest()[:8]) for name, digest in digests.items()}


def reseed(seeds: Seeds) -> None:
    """In the child. It dies of SIGALRM if the fork left torch's generator locked."""
    random.seed(seeds["random"])
    if "numpy" in seeds:
        # Not np.random.seed, which takes a lock that the fork may have left held.
        np.random.mtrand.set_bit_generator(np.random.MT19937(seeds["numpy"]))
    if "torch" in seeds and (torch := sys.modules.get("torch")):
        # There is no way round torch's lock, and no Python code runs while a thread waits for it.
        handler = signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(_PATIENCE_SECONDS)
        torch.default_generator.manual_seed(seeds["torch"])
        signal.alarm(0)
        signal.signal(signal.SIGALRM, signal.SIG_DFL if handler is None else handler)
