"""Libraries that only some features need, and that a plain install leaves out."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from milscope.errors import ErrorCode, MilscopeError


@contextmanager
def optional_import(package: str, purpose: str, code: ErrorCode) -> Iterator[None]:
    """Wrap the import of an optional library. If it is missing, the error gives its install command.

    `package` is its name on PyPI, and `purpose` starts a sentence, as in "Reading CZI files".
    """
    try:
        yield
    except ModuleNotFoundError as error:
        command = shlex.join([sys.executable, "-m", "pip", "install", package])
        raise MilscopeError(
            code, f"{purpose} needs the {package} library, which is not installed. Install it with: {command}"
        ) from error
