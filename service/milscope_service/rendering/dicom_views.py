"""A result's DICOM exports. These run in a decoder process, which imports highdicom only when it is asked."""

from collections.abc import Iterator
from pathlib import Path

from milscope_service.rendering.decoder_process import SlideFile, held_analysis


def segmentation(folder: Path, slide_name: str, file: SlideFile) -> Iterator[bytes]:
    from milscope.dicom_export import writing

    yield writing.segmentation(held_analysis(folder), file.path)


def parametric_map(folder: Path, slide_name: str, file: SlideFile, layer_name: str) -> Iterator[bytes]:
    from milscope.dicom_export import writing

    yield writing.parametric_map(held_analysis(folder), file.path, layer_name)
