"""The files of a result: how they and their folders are named, and how an earlier run's are cleared away."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from milscope.schemas.result import Result

_NOT_IN_FILE_NAMES = re.compile(r'[\x00-\x1f/\\:*?"<>|%]')
_LONGEST_PART_BYTES = 80  # three parts then fit the 255 bytes that file systems allow
_SET_ASIDE = "earlier-result"
_RESULT_FILES = (
    "result.json",
    "model.json",
    "tiles.npz",
    "tiles.csv",
    "heatmap.png",
    "thumbnail.jpg",
    "tiles.geojson",
    "regions.geojson",
    "report.html",
    "maps/*.png",
    "dicom/*.dcm",
)


def result_names(slides: Sequence[Path], owners: Mapping[str, Path] | None = None) -> list[str]:
    """Each slide's stem. Later slides with the same one get -2, -3..., so that none replaces another.

    `owners` are the slides that have been given names before, by name. They keep them.
    """
    owners = owners or {}
    given = {slide: name for name, slide in owners.items()}
    stems = [_stem(slide) for slide in slides]
    reserved = {stem.casefold() for stem in stems}  # some file systems ignore case
    used = {"summary.csv", ".", "..", ""} | {name.casefold() for name in owners}
    names, last_numbers = [], dict[str, int]()
    for slide, stem in zip(slides, stems, strict=True):
        if slide in given:
            names.append(given.pop(slide))
            continue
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


def download_name(slide_name: str, model: str, export: str) -> str:
    """The file name for an export such as "tiles.csv": the slide, the model and then the export."""
    what, _, extension = export.rpartition(".")
    parts = (slide_name.rpartition(".")[0] or slide_name, model, what)
    shortened = (part.encode()[:_LONGEST_PART_BYTES].decode(errors="ignore") for part in parts)
    return f"{_NOT_IN_FILE_NAMES.sub('_', '-'.join(shortened))}.{extension}"


def origin_of(result: Result, slide_name: str | None) -> dict[str, str]:
    """The names that say where an exported file came from. Empty if the slide's name is not given."""
    return {} if slide_name is None else {"slide": slide_name, "model": result.provenance.model}


def _stem(slide: Path) -> str:
    return slide.resolve().name if slide.is_dir() else slide.stem


def remove_earlier_result(folder: Path) -> None:
    for file in _result_files(folder):
        file.unlink()


def set_earlier_result_aside(folder: Path) -> None:
    """Move the last run's files to a subfolder, so that they cannot pass for a failed run's result."""
    if not (folder / "result.json").is_file():
        return
    remove_earlier_result(folder / _SET_ASIDE)
    for file in _result_files(folder):
        target = folder / _SET_ASIDE / file.relative_to(folder)
        target.parent.mkdir(parents=True, exist_ok=True)
        file.rename(target)


def _result_files(folder: Path) -> list[Path]:
    return [file for pattern in _RESULT_FILES for file in folder.glob(pattern)]
