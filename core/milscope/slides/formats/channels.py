"""milscope reads brightfield colour: three channels of 8 bits, and nothing transparent.

Deeper samples are scaled. Cameras often fill only 10, 12 or 14 of their 16 bits.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from milscope.errors import ErrorCode, MilscopeError
from milscope.slides.damage import UnreadableChunkError
from milscope.slides.slide import Colour, Level, Pixels, spread_chunks

Samples = NDArray[Any]  # (height, width, channels), as the file stores them
CHUNKS_SEEN = 16
MIN_GLASS_SHARE = 0.7  # of the largest value


def not_brightfield(sign: str) -> MilscopeError:
    return MilscopeError(
        ErrorCode.UNSUPPORTED_SLIDE,
        f"This image {sign}, as a fluorescence scan is. milscope analyses only brightfield slides in "
        "colour, such as H&E or immunostained sections: give it a brightfield RGB scan.",
    )


def on_background(rgba: Pixels, background: Colour, *, premultiplied: bool = False) -> Pixels:
    colour, alpha = rgba[..., :3], rgba[..., 3:]
    if alpha.min() == 255:
        return colour
    opacity = alpha / np.float32(255)
    behind = np.array(background, np.float32) * (1 - opacity)
    blended: Pixels = (
        ((colour if premultiplied else colour * opacity) + behind).round().clip(0, 255).astype(np.uint8)
    )
    return blended


def some_samples(level: Level, read: Callable[[int, int], Samples]) -> Iterator[Samples]:
    """Yield chunks from all over a level, without their padding. `read` takes a column and a row."""
    for column, row in spread_chunks(level, CHUNKS_SEEN):
        with suppress(UnreadableChunkError):
            x, y = column * level.chunk_width, row * level.chunk_height
            yield read(column, row)[: level.height - y, : level.width - x]


def bits_in_use(stored_bits: int, stated_bits: int, sample: Callable[[], Iterable[Samples]]) -> int:
    """Return the bits that the samples fill: as the file states, or else as its bare glass shows."""
    if stored_bits == 8:
        return 8
    bits = stated_bits if 8 <= stated_bits < stored_bits else _bits_of_glass(stored_bits, sample())
    # Some writers state a camera's bits after stretching its values. Compression overshoots a little.
    if bits == stored_bits or any(np.median(each[..., :3]) >= 1.1 * 2**bits for each in sample()):
        return stored_bits
    return bits


def to_8_bits(samples: Samples, bits: int) -> Pixels:
    if samples.itemsize == 1:
        return samples
    scaled: Pixels = np.minimum(samples >> (bits - 8), 255).astype(np.uint8)
    return scaled


def _bits_of_glass(stored_bits: int, chunks: Iterable[Samples]) -> int:
    """A scanner exposes bare glass to nearly the largest value that its camera gives."""
    bits, glass_level = 8, 0.0
    for samples in chunks:
        bits = max(bits, int(samples[..., :3].max()).bit_length())
        if bits >= stored_bits:
            return stored_bits
        glass_level = max(glass_level, float(np.median(samples[..., :3].min(axis=2))))
    return bits if glass_level > MIN_GLASS_SHARE * 2**bits else stored_bits
