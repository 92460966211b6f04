"""Shows tiles as other scans might: moved, rescaled, cut by glass, restained, softer and compressed again.

It works on whole batches (B, 3, side, side) with values from 0 to 1, on the device that holds them.
"""

import math
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional

# Optical densities of haematoxylin, eosin and a residual (Ruifrok and Johnston, 2001).
STAINS = ((0.65, 0.70, 0.29), (0.07, 0.99, 0.11), (0.27, 0.57, 0.78))
RGB_TO_YCBCR = ((0.299, 0.587, 0.114), (-0.168736, -0.331264, 0.5), (0.5, -0.418688, -0.081312))
BLOCK_PX = 8  # JPEG's
GLASS = 0.96


@dataclass(frozen=True)
class Augmentation:
    """The strength of each change. The defaults suit H&E, and 0 turns one off."""

    turns: bool = True  # and mirrors
    shift: float = 0.125  # at most this share of the side
    zoom: float = 0.2  # at most this change in the log of the scale
    stain: float = 0.2  # the deviation of the log of each stain's strength
    blur_px: float = 1.2  # the largest sigma
    compression: float = 1  # 1 reaches about JPEG quality 50
    glass: float = 0.15  # this share of the tiles lie at a section's edge

    def __call__(self, images: Tensor, margin_px: int = 0) -> Tensor:
        """Return the changed images, less this margin on each side."""
        images = self._moved(images, margin_px)
        if self.glass:
            images = self._cut_by_glass(images)
        if self.stain:
            images = self._restained(images)
        if self.blur_px:
            images = self._refocused(images)
        if self.compression:
            images[::3] = self._compressed(images[::3].clamp(0, 1))
        return images.clamp_(0, 1)

    def _moved(self, images: Tensor, margin_px: int) -> Tensor:
        """Half the tiles move by whole pixels and quarter turns, so that interpolation leaves them sharp."""
        count, side_px = len(images), images.shape[-1]
        is_free, turn, mirror, zoom, *shift = torch.rand(6, count, device=images.device)
        is_free = is_free < 0.5
        angle = torch.where(is_free, 4 * turn, (4 * turn).floor()) * (self.turns * math.pi / 2)
        kept_px = side_px - 2 * margin_px
        scale = (is_free * self.zoom * (2 * zoom - 1)).exp() * (kept_px / side_px)
        sign = 1 - 2 * (mirror < self.turns / 2)
        x, y = (((2 * each - 1) * self.shift * side_px).round() * 2 / side_px for each in shift)
        cos, sin = scale * angle.cos(), scale * angle.sin()
        affine = torch.stack([sign * cos, -sin, x, sign * sin, cos, y], dim=1).view(count, 2, 3)
        grid = functional.affine_grid(affine, [count, 3, kept_px, kept_px], align_corners=False)
        return functional.grid_sample(images, grid, padding_mode="reflection", align_corners=False)

    def _cut_by_glass(self, images: Tensor) -> Tensor:
        """Cover up to half a tile from one side or corner. Otherwise glass comes to mean normal tissue."""
        is_cut, turn, depth = torch.rand(3, len(images), 1, 1, 1, device=images.device)
        angle = (8 * turn).floor() * math.pi / 4
        places = torch.linspace(-1, 1, images.shape[-1], device=images.device)
        is_beyond = places * angle.cos() + places[:, None] * angle.sin() > 1 - depth
        return images.masked_fill((is_cut < self.glass) & is_beyond, GLASS)

    def _restained(self, images: Tensor) -> Tensor:
        """Change each stain's strength and hue, and the scanner's response in each colour."""

        def noise(rows: int, columns: int) -> Tensor:
            return self.stain * torch.randn(len(images), rows, columns, device=images.device)

        stains, unmixing = _matrix_and_inverse(STAINS, images.device)
        strengths = (noise(3, 1) + 0.7 * noise(1, 1)).exp()
        mixing = unmixing @ (strengths * (stains + 0.25 * noise(3, 3))) * (0.5 * noise(1, 3)).exp()
        logs = torch.baddbmm(0.15 * noise(3, 1), mixing.mT, images.flatten(2).clamp(min=1 / 255).log_())
        return logs.clamp_(max=0).exp_().view(images.shape)

    def _refocused(self, images: Tensor) -> Tensor:
        """Blur two tiles in five, and sharpen one in five."""
        width, kind = torch.rand(2, len(images), 1, 1, 1, device=images.device)
        reach_px = math.ceil(2.5 * self.blur_px)
        offsets = torch.arange(-reach_px, reach_px + 1, device=images.device)
        taps = (-0.5 * (offsets / (self.blur_px * (0.3 + 0.7 * width))).square()).clamp(min=-20).softmax(-1)
        # With the tiles as channels, each has a filter of its own.
        padded = functional.pad(images, (reach_px,) * 4, mode="reflect").transpose(0, 1)
        blurred = functional.conv2d(padded, taps.mT * taps, groups=len(images)).transpose(0, 1)
        return images.lerp(blurred, (kind < 0.4).float() - 0.7 * (kind > 0.8))

    def _compressed(self, images: Tensor) -> Tensor:
        """Round each block's cosine transform as JPEG does: more coarsely for fine detail and for colour."""
        count, side_px = len(images), images.shape[-1]
        padded = functional.pad(images, (0, -side_px % BLOCK_PX) * 2, mode="replicate")
        to_ycbcr, to_rgb = _matrix_and_inverse(RGB_TO_YCBCR, images.device)
        blocks = functional.pixel_unshuffle((to_ycbcr @ padded.flatten(2)).view(padded.shape), BLOCK_PX)
        transform, steps = _cosine_transform(images.device)
        steps = steps * self.compression * (0.1 + 0.9 * torch.rand(count, 1, 1, 1, device=images.device))
        rounded = (transform @ blocks.view(count, 3, BLOCK_PX**2, -1) / steps).round_() * steps
        ycbcr = functional.pixel_shuffle((transform.T @ rounded).view(blocks.shape), BLOCK_PX)
        return (to_rgb @ ycbcr.flatten(2)).view(padded.shape)[..., :side_px, :side_px]


def pasted(images: Tensor, share: float) -> tuple[Tensor, Tensor]:
    """Give this share of the tiles a corner of the tile before, as at a lesion's border.

    Return the images, and the share of each (B, 1) that came from the tile before.
    """
    is_pasted, height, width = torch.rand(3, len(images), 1, 1, 1, device=images.device)
    places = torch.linspace(0, 1, images.shape[-1], device=images.device)
    corner = (is_pasted < share) & (places[:, None] < height) & (places < width)
    return torch.where(corner, images.roll(1, 0), images), corner.float().mean(dim=(2, 3))


@cache
def _matrix_and_inverse(rows: tuple[tuple[float, ...], ...], device: torch.device) -> tuple[Tensor, Tensor]:
    matrix = torch.tensor(rows)
    return matrix.to(device), matrix.inverse().to(device)


@cache
def _cosine_transform(device: torch.device) -> tuple[Tensor, Tensor]:
    """Return a block's transform (64, 64), and the rounding steps (3, 64, 1) of Y, Cb and Cr."""
    order = torch.arange(BLOCK_PX)
    waves = functional.normalize((math.pi / BLOCK_PX * order[:, None] * (order + 0.5)).cos())
    frequency = (order[:, None] + order).flatten()
    steps = torch.stack([12 + 8 * frequency, *[12 + 20 * frequency] * 2]) / 255
    return torch.kron(waves, waves).to(device), steps[..., None].to(device)
