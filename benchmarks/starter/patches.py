"""PatchCamelyon's patches, their stain groups, and the views of them that other scans would give."""

import io
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter
from sklearn.cluster import KMeans

Pixels = NDArray[np.uint8]

PATCH_PX, PATCH_UM = 96, 93.312
GLASS = 243
STAIN_GROUPS = 210  # about as many as PatchCamelyon has training slides


def read_patches(archive: Path) -> tuple[Pixels, NDArray[np.bool_]]:
    """The JPEG files under normal/ and tumour/, and which of them are tumour."""
    with zipfile.ZipFile(archive) as files:
        names = sorted(name for name in files.namelist() if name.endswith(".jpg"))
        pixels = np.stack([np.asarray(Image.open(io.BytesIO(files.read(name)))) for name in names])
    return pixels, np.array([name.startswith("tumour/") for name in names])


def stain_groups(pixels: Pixels) -> NDArray[np.int32]:
    """Patches of like colour. The patches do not name their slides, and this is the nearest thing."""
    density = -np.log((pixels[:, ::3, ::3].astype(np.float32) + 1) / 256).reshape(len(pixels), -1, 3)
    is_stained = (density.sum(2, keepdims=True) > 0.6) + 1e-3
    mean = (density * is_stained).sum(1) / is_stained.sum(1)
    colours = np.c_[mean[:, [0, 2]] / mean.sum(1, keepdims=True), np.log(mean.sum(1))]
    clusters = KMeans(STAIN_GROUPS, n_init=1, random_state=0)
    groups: NDArray[np.int32] = clusters.fit_predict((colours - colours.mean(0)) / colours.std(0))
    return groups


def other_tissue(path: Path, count: int) -> Pixels:
    """Cut patches at random from a picture at about 0.5 µm a pixel, at half to twice the patches' scale."""
    picture, rng = Image.open(path).convert("RGB"), np.random.default_rng(0)
    patches: list[Pixels] = []
    while len(patches) < count:
        side_px = round(2 * PATCH_PX * 2 ** rng.uniform(-1, 1))
        x, y = rng.integers(np.subtract(picture.size, side_px)).tolist()
        cut = picture.resize((PATCH_PX, PATCH_PX), box=(x, y, x + side_px, y + side_px))
        if (np.asarray(cut)[..., 1] < 200).mean() > 0.4:
            patches.append(np.asarray(cut))
    return np.stack(patches)


@dataclass(frozen=True)
class Scan:
    """The mild flaws of one scan, none of which should cost it its call."""

    gammas: tuple[float, ...] = (1, 1, 1)  # of red, green and blue
    blur_px: float = 0
    coarseness: float = 1  # its pixels are this many times as large
    zoom: float = 1  # from a wrong pixel size. Its tiles then lie across the patches' seams.
    jpeg_quality: int = 90

    @classmethod
    def drawn(cls, number: int) -> Self:
        """Return the scan with this number: in turn clean, soft, coarse and zoomed, and restained from 4."""
        rng, kind = np.random.default_rng(number), number % 4
        return cls(
            gammas=tuple(np.exp((number > 3) * (rng.normal(0, 0.12, 3) + rng.normal(0, 0.1)))),
            blur_px=(kind == 1) * rng.uniform(0.5, 0.8),
            coarseness=1 + (kind == 2) * rng.uniform(0.05, 0.15),
            zoom=1 + (kind == 3) * 0.15 * (-1) ** (number // 4),
            jpeg_quality=90 if number < 4 else int(rng.integers(70, 96)),
        )

    def of(self, pixels: Pixels, kinds: NDArray[np.integer]) -> Pixels:
        """Return each patch as this scan shows it. A patch's neighbours are others of its kind, or glass."""
        rng = np.random.default_rng(0)
        table = [round(255 * (value / 255) ** gamma) for gamma in self.gammas for value in range(256)]
        scanned = np.empty_like(pixels)
        for index, patch in enumerate(pixels):
            image = Image.fromarray(patch)
            if self.zoom != 1:
                neighbours = pixels[rng.choice(np.flatnonzero(kinds == kinds[index]), 3)]
                neighbours[rng.random(3) < 0.05] = GLASS
                sheet = np.vstack([np.hstack([patch, neighbours[0]]), np.hstack(list(neighbours[1:]))])
                (x, y), side_px = rng.uniform(0, PATCH_PX / 2, 2), PATCH_PX / self.zoom
                image = Image.fromarray(sheet).crop((x, y, x + side_px, y + side_px))
            image = image.point(table).filter(ImageFilter.GaussianBlur(self.blur_px))
            image = image.resize((round(image.width / self.coarseness),) * 2, Image.Resampling.BILINEAR)
            image.save(compressed := io.BytesIO(), "JPEG", quality=self.jpeg_quality)
            scanned[index] = Image.open(compressed).resize((PATCH_PX, PATCH_PX), Image.Resampling.BILINEAR)
        return scanned
