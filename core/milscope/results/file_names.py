"""Names for the files and folders that results are written to."""

import re
from collections.abc import Sequence
from pathlib import Path

_NOT_IN_FILE_NAMES = re.compile(r'[\x00-\x1f/\\:*?"<>|%]')


def result_names(slides: Sequence[Path]) -> list[str]:
    """Each slide's stem. Later slides with the same one get -2, -3..., so that none replaces another."""
    stems = [_stem(slide) for slide in slides]
    reserved = {stem.casefold() for stem in stems}  # some file systems ignore case
    used = {"summary.csv", ".", "..", ""}
    names, last_numbers = [], dict[str, int]()
    for stem in stems:
        name, number = stem, last_numbers.get(stem, 1)
        while name.casefold() in used or (number > 1 and name.casefold() in reserved):
            number += 1
            name = f"{stem}-{number}"
        last_numbers[stem] = number
        used.add(name.casefold())
        names.append(name)
    return names


def file_name(text: str) -> str:
    """Free text, such as a class, as one part of a path. Different texts stay different."""
    return _NOT_IN_FILE_NAMES.sub(lambda match: f"%{ord(match[0]):02X}", text)


def _stem(slide: Path) -> str:
    return slide.resolve().name if slide.is_dir() else slide.stem
