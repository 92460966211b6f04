"""Counts a model's wrong calls on slides with flaws, and its calls on another tissue.

python -m benchmarks.flawed_slides FOLDER --other colon.zip

FOLDER holds the slides and expected.csv, with the columns slide, label, flaw and deserves_call (1 or 0).
"""

import argparse
import csv
import io
import tempfile
import zipfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

from milscope.errors import MilscopeError
from milscope.settings import Settings
from milscope_pipelines.analyse.analyser import Analyser
from milscope_pipelines.analyse.requests import AnalysisRequest, ModelFiles

OTHER_PIXEL_UM = 0.55
SHEET_SIDES = (2, 3, 5, 10)  # in images

# From a slide and any pixel size to whether it got a call, and the call or the reason for none.
Analyse = Callable[[Path, float | None], tuple[bool, str]]


def score_flawed(folder: Path, analyse: Analyse) -> None:
    with (folder / "expected.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    by_flaw: dict[str, Counter[str]] = defaultdict(Counter)
    deserved = []
    for row in rows:
        is_called, answer = analyse(folder / row["slide"], None)
        if is_called:
            answer = "right" if answer == row["label"] else f"wrongly {answer}"
        by_flaw[row["flaw"]][answer] += 1
        if row["deserves_call"] == "1":
            deserved.append(is_called)
    for flaw, answers in by_flaw.items():
        print(f"{flaw:16}{_listed(answers)}")
    total = sum(by_flaw.values(), Counter[str]())
    wrong = sum(count for answer, count in total.items() if answer.startswith("wrongly"))
    print(f"Wrong calls: {wrong} of {len(rows)}.")
    print(f"Calls on slides that deserve one: {sum(deserved)} of {len(deserved)}.")


def score_other(archive: Path, scratch: Path, analyse: Analyse) -> None:
    """Analyse each image alone, and then pasted side by side into square sheets."""
    with zipfile.ZipFile(archive) as files:
        names = sorted(name for name in files.namelist() if name.endswith((".bmp", ".jpg", ".png")))
        images = [np.asarray(Image.open(io.BytesIO(files.read(name))).convert("RGB")) for name in names]
    for side in (1, *SHEET_SIDES):
        answers = []
        for sheet in _sheets(images, side):
            tifffile.imwrite(scratch / "sheet.tif", sheet, tile=(256, 256))
            answers.append(analyse(scratch / "sheet.tif", OTHER_PIXEL_UM))
        calls, reasons = sum(is_called for is_called, _ in answers), Counter(text for _, text in answers)
        print(f"Other tissue, {side} × {side} images: {calls} calls on {len(answers)} ({_listed(reasons)}).")


def _sheets(images: list[np.ndarray], side: int) -> Iterator[np.ndarray]:
    for start in range(0, len(images) - side**2 + 1, side**2):
        yield np.vstack([np.hstack(images[at : at + side]) for at in range(start, start + side**2, side)])


def _listed(answers: Counter[str]) -> str:
    return ", ".join(f"{answer} {count}" for answer, count in answers.most_common())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument(
        "--other", type=Path, help=f"a zip of images of one size, at {OTHER_PIXEL_UM} µm a pixel"
    )
    parser.add_argument("--model", default="lymph-node")
    arguments, settings = parser.parse_args(), Settings()
    analyser, model = Analyser(settings), ModelFiles.read(settings, arguments.model)

    def analyse(path: Path, mpp: float | None) -> tuple[bool, str]:
        try:
            result = analyser.analyse(AnalysisRequest(path, model, mpp)).result
        except MilscopeError as error:
            return False, error.code
        return (False, result.no_call.code) if result.no_call else (True, str(result.prediction))

    if arguments.folder:
        score_flawed(arguments.folder, analyse)
    if arguments.other:
        with tempfile.TemporaryDirectory() as scratch:
            score_other(arguments.other, Path(scratch), analyse)


if __name__ == "__main__":
    main()
