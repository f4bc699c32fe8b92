"""Checks that every kind of pipeline must pass."""

import json
from collections.abc import Mapping

import numpy as np
from support.isolation import new_threads


def plain(value):
    """Arrays as lists, so that records and batches compare with ==."""
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(plain, value))
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def listed(records):
    return [plain(record) for record in records]


def assert_resumes_everywhere(pipeline, expected):
    """Save a state at every step, pass it through JSON, and finish from it in a new iterator."""
    iterator = iter(pipeline)
    states, seen = [iterator.state_dict()], []
    for record in iterator:
        seen.append(plain(record))
        states.append(iterator.state_dict())
    assert seen == expected
    states.append(iterator.state_dict())
    for step, state in enumerate(states):
        resumed = iter(pipeline)
        resumed.load_state_dict(json.loads(json.dumps(state)))
        assert listed(resumed) == expected[step:], f"resumed at step {step} from {state}"


def our_threads():
    """The Python threads that this test's pipelines have running."""
    names = (thread.name for thread in new_threads())
    return [name for name in names if name in ("recordio-prefetch", "recordio-map")]
