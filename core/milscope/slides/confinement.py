"""A slide may not make milscope read a file outside its own folder."""

from pathlib import Path, PurePosixPath

from milscope.errors import ErrorCode, MilscopeError
from milscope.limits import MAX_DEPTH, MAX_NAME_BYTES


def inside(folder: Path, path: Path) -> Path:
    """`path`, unless it leads out of `folder` by `..` or by a link."""
    try:
        escapes = not path.resolve().is_relative_to(folder.resolve())
    except (RuntimeError, ValueError, OSError):  # a loop of links, or a name that no file can have
        escapes = True
    if escapes:
        raise reaches_outside(path.name)
    return path


def relative_path(name: str) -> PurePosixPath:
    """Return the name of a file in a zip or a bucket as a path that is safe to write below a folder."""
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or "\0" in name:
        raise reaches_outside(name)
    if len(path.parts) > MAX_DEPTH or any(len(part.encode()) > MAX_NAME_BYTES for part in path.parts):
        raise MilscopeError(
            ErrorCode.TOO_LARGE,
            "A path in the slide is too long or too deep. Give only the slide's own folder.",
        )
    return path


def reaches_outside(name: str) -> MilscopeError:
    return MilscopeError(
        ErrorCode.UNSUPPORTED_SLIDE,
        f"The slide names or links to {name!r}, which lies outside its own folder. "
        "Put all of the slide's files in one folder, as plain files.",
    )
