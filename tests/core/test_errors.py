import pickle

import pytest

from recordio import errors


@pytest.mark.parametrize("kind", [errors.CorruptionError, errors.MissingShardError])
def test_damage_keeps_its_message_and_place_across_processes(kind):
    error = pickle.loads(pickle.dumps(kind("It is gone.", "a.rio", 3, 40)))
    assert (type(error), str(error)) == (kind, "It is gone.")
    assert (error.filename, error.record, error.offset) == ("a.rio", 3, 40)
