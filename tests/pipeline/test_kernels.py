import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recordio import engine
from recordio.engine.portable import cursor as portable_cursor
from recordio.engine.portable import positions as portable

if not engine.COMPILED:
    pytest.skip("compares the compiled kernels with their twins", allow_module_level=True)

from recordio.engine.native import cursor as native_cursor
from recordio.engine.native import positions as native

lengths = st.integers(1, 70) | st.integers(1, 2**62)


@given(lengths, st.integers(0, 2**64 - 1), st.integers(0, 600), st.booleans(), st.booleans())
def test_permutations_agree(length, seed, count, many_lengths, many_tweaks):
    rng = np.random.default_rng(seed)
    limits = rng.integers(1, length, count, endpoint=True) if many_lengths else length
    tweaks = rng.integers(-2, 2, count) if many_tweaks else seed - 2**63
    positions = rng.integers(0, limits, count)
    found = native.permute(positions, limits, seed, tweaks)
    assert found.tolist() == portable.permute(positions, limits, seed, tweaks).tolist()


@pytest.mark.parametrize("kernel", [native, portable])
class TestBoth:
    @pytest.mark.parametrize("position", [-1, 10])
    def test_a_position_out_of_range_is_refused_rather_than_walked_for_ever(self, kernel, position):
        with pytest.raises(ValueError, match="out of range"):
            kernel.permute(np.array([3, position]), 10, 0, 0)
        assert not kernel.in_range(np.array([3, position]), 10)
        assert kernel.in_range(np.array([0, 9]), 10)

    def test_only_plain_lists_in_range_convert(self, kernel):
        assert kernel.from_list([9, 0, 9], 10).tolist() == [9, 0, 9]
        for odd in (10, -1, True, 1.0, 2**70, "1", np.int64(1)):
            assert kernel.from_list([0, odd], 10) is None

    @pytest.mark.parametrize("positions", [[], [21, 25, 20], [18, 19, 20], [25, 3]])
    def test_wrapping_is_divmod(self, kernel, positions):
        turns, rest = kernel.wrap_around(np.array(positions, np.int64), 10)
        assert (turns * 10 + rest).tolist() == positions
        assert rest.tolist() == [position % 10 for position in positions]


@pytest.mark.parametrize("kernel", [native_cursor, portable_cursor])
def test_the_cursor_goes_on_after_an_empty_list_an_error_and_the_end(kernel):
    script = [[1, 2], [], KeyError(), [3], StopIteration(), [4], StopIteration()]

    class Scripted(kernel.ListCursor):
        def _refill(self):
            if isinstance(got := script.pop(0), Exception):
                raise got
            self._items, self._taken = got, 0

    cursor = Scripted()
    assert [next(cursor), next(cursor)] == [1, 2]
    with pytest.raises(KeyError):
        next(cursor)
    assert (list(cursor), list(cursor)) == ([3], [4])
