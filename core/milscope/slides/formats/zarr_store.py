"""The files and the metadata of an OME-Zarr folder. No pixels are decoded here."""

import json
import os
from pathlib import Path
from typing import Any

from milscope.errors import ErrorCode, MilscopeError
from milscope.limits import MAX_FILES, MAX_INDEX_BYTES
from milscope.slides.confinement import inside, reaches_outside
from milscope.slides.damage import corrupt_slide

# A group's metadata in Zarr 3, which OME-Zarr 0.5 uses, and in Zarr 2, which 0.4 uses.
GROUP_FILES = ("zarr.json", ".zattrs", ".zgroup")
METADATA_FILES = (*GROUP_FILES, ".zarray")
BIOFORMATS_LAYOUT = "bioformats2raw.layout"


def group_file(folder: Path) -> Path | None:
    """Return the file by which a Zarr folder is opened, or None for any other folder."""
    return next((folder / name for name in GROUP_FILES if os.path.isfile(folder / name)), None)  # noqa: PTH113


def ome_attributes(folder: Path) -> dict[str, Any]:
    """Return a group's OME metadata, in whichever version."""
    file = group_file(folder)
    if file is None:
        return {}
    if inside(folder, file).stat().st_size > MAX_INDEX_BYTES:
        raise MilscopeError(
            ErrorCode.TOO_LARGE,
            f"{file.name} is over {MAX_INDEX_BYTES // 2**20} MiB. Export the slide again.",
        )
    try:
        attributes = json.loads(file.read_bytes())
        if file.name == "zarr.json":
            attributes = attributes.get("attributes", {})
        return dict(attributes.get("ome", attributes))
    except (OSError, ValueError, TypeError, AttributeError, RecursionError) as error:
        raise corrupt_slide(f"its {file.name} cannot be read") from error


def holds_images(folder: Path) -> bool:
    """Whether a Zarr folder is an image and not, say, another tool's analysis. A damaged one may be."""
    try:
        return bool(ome_attributes(folder).keys() & {"multiscales", BIOFORMATS_LAYOUT})
    except MilscopeError:
        return True


def store_files(root: Path) -> list[Path]:
    """Return every file below `root`, sorted, without the hidden ones that file managers add."""
    files: list[str] = []
    folders = [str(root)]
    while folders:
        try:
            with os.scandir(folders.pop()) as listing:
                members = list(listing)
        except OSError as error:
            message = f"A folder in {root.name} cannot be read. Check its permissions."
            raise MilscopeError(ErrorCode.INVALID_INPUT, message) from error
        for member in members:
            if is_hidden(member.name):
                continue
            if member.is_dir(follow_symlinks=False):
                folders.append(member.path)
            elif member.is_file(follow_symlinks=False) or inside(root, Path(member)).is_file():
                files.append(member.path)
            else:  # a link to a folder, or a pipe
                raise reaches_outside(member.name)
        if len(files) > MAX_FILES:
            raise MilscopeError(
                ErrorCode.TOO_LARGE,
                f"{root.name} holds over {MAX_FILES:,} files. Export it with larger tiles or chunks.",
            )
    return [Path(file) for file in sorted(files)]


def is_hidden(name: str) -> bool:
    return name.startswith((".", "__MACOSX")) and name not in METADATA_FILES
