"""milscope reads brightfield colour: three channels, and nothing transparent."""

import numpy as np

from milscope.errors import ErrorCode, MilscopeError
from milscope.slides.slide import Colour, Pixels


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
