import pytest
from support.surface import EXTRAS, assert_as_listed


@pytest.mark.parametrize("module", EXTRAS)
def test_the_names_and_signatures_are_as_listed(module):
    assert_as_listed(module)
