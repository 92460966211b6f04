"""Which files make up a slide. Nothing here runs a native decoder, so the gateway may call it."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable
from pathlib import Path

from milscope.errors import ErrorCode, MilscopeError
from milscope.slides.confinement import inside
from milscope.slides.formats import dicom_slide as dicom
from milscope.slides.formats import zarr_store
from milscope.slides.formats.indexed import (
    deep_zoom_files,
    deep_zoom_folder,
    hamamatsu_files,
    is_hamamatsu_index,
    mirax_files,
)
from milscope.slides.formats.refusals import UNREAD_FORMATS, vsi_data_folder

PICTURE_SUFFIXES = frozenset({".png", ".jpg", ".jpeg"})
TIFF_SUFFIXES = frozenset(
    {".svs", ".tif", ".tiff", ".btf", ".tf8", ".qptiff", ".ndpi", ".scn", ".bif", ".avs"}
)
SLIDE_SUFFIXES = (
    PICTURE_SUFFIXES | TIFF_SUFFIXES | {".mrxs", ".dcm", ".vms", ".vmu", ".czi", ".svslide", ".zarr", ".dzi"}
)
MIRAX_INDEX = "Slidedat.ini"
RESULT_PICTURES = ("heatmap.png", "thumbnail.jpg")


def is_slide_name(path: Path) -> bool:
    return path.suffix.lower() in SLIDE_SUFFIXES and not path.name.startswith(".")


def find_slides(folder: Path, is_one_slide: Callable[[Path], bool] = lambda _: False) -> list[Path]:
    """The slides in a folder and below it, sorted. A slide of many files counts once.

    A folder is listed in place of its files if it is OME-Zarr, if it holds one DICOM series and no other
    slide, or if `is_one_slide` says so. Links to folders are not followed, and results are skipped.
    A slide in a format that milscope does not read is listed, to be refused, unless its export is there too.
    """
    slides: list[Path] = []
    unread: list[Path] = []
    web_pages: list[Path] = []  # folders whose pictures are a Deep Zoom viewer's icons and screenshots
    for parent, subfolders, names in os.walk(folder):
        here = Path(parent)
        if not set(names).isdisjoint(zarr_store.GROUP_FILES):
            subfolders.clear()
            slides += [here] if zarr_store.holds_images(here) else []
            continue
        files = [here / name for name in names if not name.startswith(".")]
        unread += [file for file in files if file.suffix.lower() in UNREAD_FORMATS]
        deep_zooms = [file for file in files if is_deep_zoom(file)]
        web_pages += [here] if any(f"{file.stem}.html" in names for file in deep_zooms) else []
        parts = {vsi_data_folder(file).name for file in files if file.suffix.lower() == ".vsi"}
        parts |= {deep_zoom_folder(file).name for file in deep_zooms}
        subfolders[:] = [
            name for name in subfolders if not name.startswith((".", "__MACOSX")) and name not in parts
        ]
        if "result.json" in names:
            subfolders[:] = [name for name in subfolders if name not in ("dicom", "maps")]
            names = [name for name in names if name not in RESULT_PICTURES]
        is_web_page = any(map(here.is_relative_to, web_pages))
        if is_web_page:
            names = [name for name in names if Path(name).suffix.lower() not in PICTURE_SUFFIXES]
        if not is_web_page and is_one_slide(here):
            slides.append(here)
        elif MIRAX_INDEX not in names:
            slides += _slides_among(here, [here / name for name in sorted(names) if not name.startswith(".")])
    scans = [slide for slide in slides if slide.suffix.lower() not in PICTURE_SUFFIXES]
    exported = {scan.stem.removesuffix(".ome") for scan in scans}
    return sorted(slides + [file for file in unread if not {file.stem, file.name} & exported])


def slides_named(paths: Iterable[Path]) -> list[Path]:
    """Replace each folder by its slides. A folder with none is kept, so that it gets its own error later."""
    return [slide for path in paths for slide in (path.is_dir() and find_slides(path)) or [path]]


def entry_file(path: Path) -> Path:
    """The file by which a slide is opened. `path` is that file, or a folder with one slide in it."""
    if not path.exists():
        if "s3:" in path.parts:
            raise MilscopeError(
                ErrorCode.NOT_FOUND,
                "Only the service reads S3. Register the slide there with `milscope submit`, or download it.",
            )
        raise MilscopeError(ErrorCode.NOT_FOUND, f"There is no file or folder {path.name}. Check the path.")
    path = path.resolve()
    if (path / MIRAX_INDEX).is_file():
        return entry_file(inside(path.parent, path.with_name(f"{path.name}.mrxs")))
    if (
        path.name.endswith("_files")
        and (index := path.with_name(f"{path.name.removesuffix('_files')}.dzi")).is_file()
    ):
        return entry_file(inside(path.parent, index))
    if path.name in zarr_store.GROUP_FILES:
        path = path.parent
    if group_file := zarr_store.group_file(path):
        return group_file
    if path.is_dir():
        return _only_slide(path)
    if not path.is_file() or not os.access(path, os.R_OK):
        raise MilscopeError(
            ErrorCode.INVALID_INPUT, f"{path.name} is no readable file. Check its permissions."
        )
    return path


def slide_files(path: Path) -> list[Path]:
    """Every file of a slide. Refuses a slide that names or links to a file outside its folder."""
    entry = entry_file(path)
    if entry.name in zarr_store.GROUP_FILES:
        return zarr_store.store_files(entry.parent)
    if entry.suffix.lower() == ".mrxs":
        return mirax_files(entry, entry.with_suffix("") / MIRAX_INDEX)
    if is_deep_zoom(entry):
        return deep_zoom_files(entry)
    if is_hamamatsu_index(entry):
        return hamamatsu_files(entry)
    if dicom.is_dicom(entry):
        return dicom.series_files(entry)
    return [entry]


def content_sha256(path: Path) -> str:
    """A file's SHA-256 or, for a slide of many files, that of their sorted digests."""
    entry = entry_file(path)
    if entry.name in zarr_store.GROUP_FILES or is_deep_zoom(entry):
        # A chunk's name is its position, so names are content too. The slide's own name is not.
        own = str(entry.with_suffix("")) if is_deep_zoom(entry) else f"{entry.parent}{os.sep}"
        named = [(str(file).removeprefix(own), _file_sha256(file)) for file in slide_files(entry)]
        return hashlib.sha256(json.dumps(named).encode()).hexdigest()
    digests = sorted(map(_file_sha256, slide_files(entry)))
    return digests[0] if len(digests) == 1 else hashlib.sha256("".join(digests).encode()).hexdigest()


def is_deep_zoom(path: Path) -> bool:
    return path.suffix.lower() == ".dzi"


def _file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _slides_among(folder: Path, files: list[Path]) -> list[Path]:
    series = dicom.one_file_per_series(file for file in files if file.suffix.lower() in dicom.SUFFIXES)
    slides = [file for file in files if is_slide_name(file) and file.suffix.lower() != ".dcm"]
    if series or any(file.suffix.lower() in (".vms", ".vmu") for file in slides):
        # The pictures beside such a slide are its parts or its previews.
        slides = [file for file in slides if file.suffix.lower() not in PICTURE_SUFFIXES]
    return [folder] if len(series) == 1 and not slides else [*series, *slides]


def _only_slide(folder: Path) -> Path:
    slides = find_slides(folder)
    slides = [slide for slide in slides if slide.suffix.lower() not in PICTURE_SUFFIXES] or slides
    slides = [slide for slide in slides if slide.suffix.lower() not in UNREAD_FORMATS] or slides
    if len(slides) != 1:
        found = f"{len(slides)} slides ({slides[0].name}, {slides[1].name}...)" if slides else "no slide"
        raise MilscopeError(
            ErrorCode.INVALID_INPUT if slides else ErrorCode.UNSUPPORTED_SLIDE,
            f"The folder or zip holds {found}. It should hold one: a .mrxs or .dzi file with its "
            "folder, one DICOM series, one OME-Zarr folder, or one slide file.",
        )
    slide = inside(folder, slides[0]).resolve()
    if not slide.is_dir():
        return slide
    return zarr_store.group_file(slide) or dicom.one_file_per_series(sorted(slide.iterdir()))[0]
