import json

import numpy as np
import pytest
from support.surface import EXTRAS, ROOT, assert_as_listed

import recordio
from recordio.integrations.torch import Loader


@pytest.mark.parametrize("module", EXTRAS)
def test_the_names_and_signatures_are_as_listed(module):
    assert_as_listed(module)


def test_a_loaders_state_from_the_first_release_resumes():
    saved = ROOT / "spec" / "conformance" / "saved"
    blocks = json.loads((saved / "states.json").read_text())["blocks"]
    state = {"epoch": 0, "pipeline": blocks["state"]}
    loader = Loader(recordio.open(saved / "numbers").shuffle(7, blocks=2).batch(3))
    loader.load_state_dict(state | {"pipeline": blocks["state"] | {"position": np.int64(9)}})
    assert json.dumps(loader.state_dict()) == json.dumps(state)
    assert [batch.tolist() for batch in loader][:4] == blocks["next"]
