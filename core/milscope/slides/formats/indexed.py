"""The files of MIRAX, Deep Zoom and Hamamatsu VMS and VMU slides, whose index leads to the others."""

import os
import re
from pathlib import Path

from milscope.errors import ErrorCode, MilscopeError
from milscope.limits import MAX_INDEX_BYTES
from milscope.slides.confinement import inside, reaches_outside
from milscope.slides.formats.zarr_store import store_files

# OpenSlide takes any file this small for a possible index, whatever its name.
MAX_HAMAMATSU_INDEX_BYTES = 64 * 2**10
HAMAMATSU_SECTION = re.compile(rb"\[(Uncompressed )?Virtual Microscope Specimen\]")
# Wider than OpenSlide's own parser, so that no repeated key or odd section gets a name past the check.
MIRAX_NAMES = re.compile(rb"^\W*(?:INDEXFILE|FILE_\d+)\b[^=\n]*=(.*)$", re.MULTILINE)
HAMAMATSU_NAMES = re.compile(
    rb"^\W*(?:ImageFile|MapFile|MacroImage|OptimisationFile)[^=\n]*=(.*)$", re.MULTILINE
)


def is_hamamatsu_index(path: Path) -> bool:
    return path.stat().st_size <= MAX_HAMAMATSU_INDEX_BYTES and bool(
        HAMAMATSU_SECTION.search(path.read_bytes())
    )


def hamamatsu_files(index: Path) -> list[Path]:
    return [index, *_named_files(index, HAMAMATSU_NAMES)]


def mirax_files(entry: Path, index: Path) -> list[Path]:
    if not inside(entry.parent, index).is_file():
        raise MilscopeError(
            ErrorCode.UNSUPPORTED_SLIDE,
            "A .mrxs file is only a preview: the slide is in the folder of the same name, which is missing. "
            "Keep the two side by side, and upload them together in one zip.",
        )
    return [entry, inside(index.parent, index), *_named_files(index, MIRAX_NAMES)]


def deep_zoom_folder(index: Path) -> Path:
    return index.with_name(f"{index.stem}_files")


def deep_zoom_files(index: Path) -> list[Path]:
    folder = inside(index.parent, deep_zoom_folder(index))
    if not folder.is_dir():
        raise MilscopeError(
            ErrorCode.UNSUPPORTED_SLIDE,
            "A .dzi file holds no pixels: they are in a folder (name_files for name.dzi), which is missing. "
            "Keep the two side by side, and upload them together in one zip.",
        )
    return [index, *store_files(folder)]


def read_index(index: Path) -> bytes:
    if index.stat().st_size > MAX_INDEX_BYTES:
        raise MilscopeError(
            ErrorCode.TOO_LARGE,
            f"{index.name} is over {MAX_INDEX_BYTES // 2**20} MiB, as no scanner's is. Copy the slide again.",
        )
    return index.read_bytes()


def _named_files(index: Path, pattern: re.Pattern[bytes]) -> list[Path]:
    """The files that an index names and that exist. OpenSlide says which of the others it misses."""
    values = pattern.findall(read_index(index))
    names = {os.fsdecode(value).strip().lower() for value in values}
    for name in names:
        if any(mark in name for mark in "/\\\0"):  # in these files a backslash is also an escape
            raise reaches_outside(name)
    files = [
        inside(index.parent, file) for file in index.parent.iterdir() if file.name.strip().lower() in names
    ]
    return sorted(file for file in files if file.is_file())
