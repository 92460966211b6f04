"""The largest input that milscope takes. docs/formats.md states each of these."""

from milscope.errors import ErrorCode, MilscopeError

MAX_SLIDE_PIXELS = 400 * 10**9  # a whole 25 x 75 mm slide at 0.1 µm/px has 190 billion
MAX_SIDE_PX = 2_000_000
MAX_PIXELS_AT_ONCE = 150 * 10**6  # of a PNG, a JPEG, or one strip or tile of a TIFF
MAX_LATTICE_TILES = 4_000_000  # tissue or not
MAX_TILE_SIDE_PX = 4096  # at the pyramid level that is read
MAX_INDEX_BYTES = 16 * 2**20
MAX_OUTLINE_BYTES = 32 * 2**20
MAX_ANNOTATIONS = 20_000  # on one slide of the service
MAX_FILES = 250_000  # of one slide. OME-Zarr has a file for each chunk.
MAX_NAME_BYTES, MAX_DEPTH = 255, 16  # of a path in a zip or a bucket
MAX_ZIP_DIRECTORY_BYTES = 48 * 2**20
MAX_UNPACKED_BYTES = 200 * 10**9
MAX_ZIP_EXPANSION = 50
ALWAYS_UNPACKED_BYTES = 64 * 2**20  # a small, mostly empty slide may expand further


def check_slide_size(width_px: int, height_px: int) -> None:
    if width_px * height_px > MAX_SLIDE_PIXELS or max(width_px, height_px) > MAX_SIDE_PX:
        raise MilscopeError(
            ErrorCode.TOO_LARGE,
            f"The file claims {width_px:,} × {height_px:,} pixels; the limit is {MAX_SLIDE_PIXELS:,} pixels "
            f"and {MAX_SIDE_PX:,} a side. If the header is right, export the slide in parts.",
        )


def check_decoded_at_once(width_px: int, height_px: int) -> None:
    if width_px * height_px > MAX_PIXELS_AT_ONCE:
        raise MilscopeError(
            ErrorCode.TOO_LARGE,
            f"The file holds {width_px:,} × {height_px:,} pixels in one compressed piece; the limit is "
            f"{MAX_PIXELS_AT_ONCE:,}. Save it as a tiled TIFF, for example with `vips tiffsave --tile`.",
        )
