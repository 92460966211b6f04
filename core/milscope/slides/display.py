"""Pictures of a slide for people, in sRGB. They come from its pyramid, never from a label or macro image."""

import io
from functools import lru_cache

from PIL import Image, ImageCms

from milscope.geometry import Rect
from milscope.slides.resampling import Resampler
from milscope.slides.slide import Slide


def render_region(slide: Slide, region: Rect, size_px: tuple[int, int]) -> Image.Image:
    """What is damaged, transparent or beyond the slide's edge shows as background."""
    box = region.x, region.y, region.x + region.width, region.y + region.height
    image = Resampler(slide, Image.Resampling.BILINEAR).read(box, size_px)
    if transform := slide.icc_profile and _to_srgb(slide.icc_profile):
        ImageCms.applyTransform(image, transform, inPlace=True)
        image.info.clear()
    return image


def thumbnail(slide: Slide, longest_px: int) -> Image.Image:
    """The slide's bounds in their true proportions, also where pixels are not square."""
    bounds, pixel = slide.info.bounds, slide.info.pixel_size
    width, height = bounds.width, bounds.height * (pixel.y_um / pixel.x_um if pixel else 1)
    scale = longest_px / max(width, height)
    return render_region(slide, bounds, (max(1, round(width * scale)), max(1, round(height * scale))))


@lru_cache(maxsize=8)
def _to_srgb(profile: bytes) -> ImageCms.ImageCmsTransform | None:
    """None for a damaged profile, or one that is not for RGB: the file's own colours are shown."""
    try:
        source = ImageCms.getOpenProfile(io.BytesIO(profile))
        intent = ImageCms.Intent(ImageCms.getDefaultIntent(source))
        # Without its one-pixel cache a transform can be shared between threads.
        flags = ImageCms.Flags.NOCACHE
        return ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), "RGB", "RGB", intent, flags)
    except (ImageCms.PyCMSError, ValueError):
        return None
