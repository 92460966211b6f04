"""Small drawn slides that pass for stained tissue on glass."""

import numpy as np
import tifffile
from PIL import Image, ImageFilter

GLASS = (243, 243, 243)
EOSIN = (228, 160, 198)
HAEMATOXYLIN = (96, 58, 142)


def draw_texture(width, height, *, seed=0, nuclei=0.3, stroma=EOSIN, nucleus=HAEMATOXYLIN, grain_px=8):
    """Tissue from edge to edge: blobs about `grain_px` wide cover about the share `nuclei` of it."""
    rng = np.random.default_rng(seed)
    noise = rng.random((height // grain_px + 2, width // grain_px + 2), dtype=np.float32)
    field = Image.fromarray(noise).resize((width, height), Image.Resampling.BICUBIC)
    blend = np.clip((nuclei - np.asarray(field)) * 4 + 0.5, 0, 1)
    shades = np.linspace(stroma, nucleus, 256).astype(np.uint8)
    return shades[(blend * 255).astype(np.uint8)]


def draw_tissue(width=1200, height=1000, *, tissue=None, lesion=None, seed=0, glass=GLASS, **texture):
    """Glass with a rectangle of tissue and, if given, a darker `lesion`; both are (x, y, width, height).

    The tissue is by default the middle three quarters of each side.
    """
    pixels = np.full((height, width, 3), glass, np.uint8)
    x, y, across, down = tissue or (width // 8, height // 8, width * 3 // 4, height * 3 // 4)
    pixels[y : y + down, x : x + across] = draw_texture(across, down, seed=seed, **texture)
    if lesion:
        x, y, across, down = lesion
        pixels[y : y + down, x : x + across] = draw_texture(across, down, seed=seed + 1, nuclei=0.75)
    return pixels


def blurred(pixels, sigma_px):
    return np.asarray(Image.fromarray(pixels).filter(ImageFilter.GaussianBlur(sigma_px)))


def write_svs(path, pixels, mpp=1.0, *, downsamples=(1, 4), file_tile_px=240, **tiff_options):
    """Write an Aperio-style pyramid of JPEG tiles and return its path. `mpp` may be None."""
    height, width = pixels.shape[:2]
    description = f"Aperio Image Library v12.0.0\n{width}x{height} JPEG Q=90"
    options = {"compression": "jpeg", "compressionargs": {"level": 90}, **tiff_options}
    with tifffile.TiffWriter(path) as tiff:
        for downsample in downsamples:
            tiff.write(
                np.asarray(Image.fromarray(pixels).reduce(downsample)),
                tile=(file_tile_px, file_tile_px),
                description=description if mpp is None else f"{description}|MPP = {mpp}",
                metadata=None,
                **options,
            )
    return path


def damage_file_tile(path, x, y, *, level=0, keep=0.0):
    """Zero the file tile that holds pixel (x, y) of a level, but for the first share `keep` of its bytes."""
    with tifffile.TiffFile(path) as tiff:
        page = tiff.pages[level]
        index = y // page.tilelength * page.chunked[1] + x // page.tilewidth
        start, length = page.dataoffsets[index], page.databytecounts[index]
    kept = int(length * keep)
    with path.open("r+b") as file:
        file.seek(start + kept)
        file.write(bytes(length - kept))


def write_cohort(folder, count=12):
    """Write small slides, every second one with a lesion, and return the rows of their table."""
    rows = []
    for number in range(count):
        lesion = (64, 64, 192, 192) if number % 2 else None
        write_svs(folder / f"case-{number:02}.svs", draw_tissue(400, 400, lesion=lesion, seed=2 * number))
        rows.append((f"case-{number:02}.svs", "tumour" if lesion else "normal"))
    return rows
