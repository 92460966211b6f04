"""A library that a plain install leaves out is named with its install command."""

import pytest

from milscope.errors import ErrorCode, MilscopeError, optional_import


def test_a_missing_library_is_named_with_its_install_command():
    with pytest.raises(MilscopeError) as caught, optional_import("absent", "Flying", ErrorCode.INVALID_INPUT):
        import milscope_absent  # noqa: F401
    assert caught.value.code == ErrorCode.INVALID_INPUT
    assert caught.value.message.startswith("Flying needs the absent library")
    assert caught.value.message.endswith(" -m pip install absent")
