"""PNG and JPEG files. They can only be decoded whole, and their dpi says nothing of a microscope."""

import threading
from pathlib import Path

import numpy as np
from PIL.ImageFile import ImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile

from milscope.geometry import Rect
from milscope.limits import check_decoded_at_once
from milscope.schemas.slide import SlideInfo
from milscope.slides.damage import corrupt_slide
from milscope.slides.formats.channels import not_brightfield, on_background
from milscope.slides.slide import Level, Pixels, Slide

CHUNK_PX = 512
# Not Image.open: its limit on pixels is lower than ours, and is set for the whole process.
PICTURE_FORMATS: dict[bytes, type[ImageFile]] = {b"\x89PNG": PngImageFile, b"\xff\xd8\xff": JpegImageFile}


class PictureSlide(Slide):
    def __init__(self, path: Path, picture_format: type[ImageFile]) -> None:
        try:
            self._image = picture_format(path)
        except (OSError, SyntaxError, ValueError) as error:
            raise corrupt_slide(f"its {picture_format.format} header cannot be read") from error
        self._lock = threading.Lock()
        width, height = self._image.size
        check_decoded_at_once(width, height)
        if self._image.mode not in ("RGB", "RGBA", "P", "CMYK"):
            raise not_brightfield("is greyscale")
        super().__init__(
            SlideInfo(
                format=str(self._image.format).lower(), bounds=Rect(0, 0, width, height), pixel_size=None
            ),
            [Level(0, width, height, 1, 1, CHUNK_PX, CHUNK_PX)],
            icc_profile=self._image.info.get("icc_profile"),
        )

    def read_chunk(self, level: Level, column: int, row: int, shrink: int) -> Pixels:
        x, y = column * CHUNK_PX, row * CHUNK_PX
        with self._lock:
            try:
                chunk = self._image.crop((x, y, x + CHUNK_PX, y + CHUNK_PX))  # the first crop decodes it all
            except (OSError, SyntaxError, ValueError) as error:
                raise corrupt_slide(f"its pixels cannot be decoded ({error})") from error
        return on_background(np.asarray(chunk.convert("RGBA")), self.background)

    def close(self) -> None:
        self._image.close()
