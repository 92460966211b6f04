"""A slide may not make milscope read a file outside its own folder."""

from pathlib import Path

from milscope.errors import ErrorCode, MilscopeError


def inside(folder: Path, path: Path) -> Path:
    """`path`, unless it leads out of `folder` by `..` or by a link."""
    try:
        escapes = not path.resolve().is_relative_to(folder.resolve())
    except (RuntimeError, ValueError, OSError):  # a loop of links, or a name that no file can have
        escapes = True
    if escapes:
        raise reaches_outside(path.name)
    return path


def reaches_outside(name: str) -> MilscopeError:
    return MilscopeError(
        ErrorCode.UNSUPPORTED_SLIDE,
        f"The slide names or links to {name!r}, which lies outside its own folder. "
        "Put all of the slide's files in one folder, as plain files.",
    )
