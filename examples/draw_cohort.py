"""Draw a small cohort to try `milscope train` on: python examples/draw_cohort.py FOLDER [SEED]

Its "tissue" is pink with purple nuclei, and its "tumour" is a patch of larger, crowded ones.
It shows how the commands work, and nothing about real slides.
"""

import csv
import sys
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image, ImageDraw

PATIENTS = 30
TILE_PX = 64  # and as many micrometres
GRID = 8
GLASS, STROMA, NUCLEUS = (243, 243, 243), (228, 160, 198), (96, 58, 142)


def draw_slide(rng: np.random.Generator, has_tumour: bool) -> tuple[Image.Image, list[tuple[int, int, int]]]:
    """A square of tissue on glass, and each of its tiles' corner and label."""
    image = Image.new("RGB", (GRID * TILE_PX, GRID * TILE_PX), GLASS)
    draw = ImageDraw.Draw(image)
    draw.rectangle((TILE_PX, TILE_PX, (GRID - 1) * TILE_PX - 1, (GRID - 1) * TILE_PX - 1), STROMA)
    centre = rng.integers(2, GRID - 2, size=2)
    tiles = []
    for cell in np.argwhere(np.ones((GRID - 2, GRID - 2))) + 1:
        is_tumour = has_tumour and np.abs(cell - centre).sum() <= 1
        count, radius = (36, 4.5) if is_tumour else (rng.integers(15, 30), 2.5)
        for x, y in (cell + rng.uniform(0.05, 0.95, (count, 2))) * TILE_PX:
            draw.circle((x, y), radius * rng.uniform(0.8, 1.2), NUCLEUS)
        tiles.append((cell[0] * TILE_PX, cell[1] * TILE_PX, int(is_tumour)))
    return image, tiles


def main(folder: Path, seed: int = 0) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(seed)
    labels: list[tuple[object, ...]] = [("slide", "patient", "label")]
    truth: list[tuple[object, ...]] = [("slide", "x", "y", "is_tumour")]
    for number in range(PATIENTS):
        name, has_tumour = f"slide_{number:02}.tif", number % 2 == 1
        image, tiles = draw_slide(rng, has_tumour)
        one_um_a_pixel = {"resolution": (10_000, 10_000), "resolutionunit": "CENTIMETER"}
        tifffile.imwrite(
            folder / name, np.asarray(image), tile=(256, 256), compression="zlib", **one_um_a_pixel
        )
        labels.append((name, f"patient_{number:02}", "tumour" if has_tumour else "normal"))
        truth += [(name, *tile) for tile in tiles]
    for table, rows in {"labels.csv": labels, "truth.csv": truth}.items():
        with (folder / table).open("w", newline="") as file:
            csv.writer(file).writerows(rows)
    print(f"Drew {PATIENTS} slides in {folder}, with labels.csv and truth.csv.")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
