from contextlib import nullcontext

import pytest

from milscope.storage.locks import locked


@pytest.mark.parametrize("first_is_shared", [False, True])
@pytest.mark.parametrize("second_is_shared", [False, True])
def test_only_shared_locks_are_held_together(tmp_path, first_is_shared, second_is_shared):
    path = tmp_path / "lock"
    expected = nullcontext() if first_is_shared and second_is_shared else pytest.raises(BlockingIOError)
    with locked(path, shared=first_is_shared), expected, locked(path, wait=False, shared=second_is_shared):
        pass
    with locked(path, wait=False):
        assert path.exists()
