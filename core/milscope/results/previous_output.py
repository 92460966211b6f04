"""Clears away a slide's earlier result, so that its folder holds only what the last run gave."""

from pathlib import Path

_SET_ASIDE = "earlier-result"
_RESULT_FILES = (
    "result.json",
    "model.json",
    "tiles.npz",
    "tiles.csv",
    "heatmap.png",
    "thumbnail.jpg",
    "tiles.geojson",
    "regions.geojson",
    "report.html",
    "maps/*.png",
    "dicom/*.dcm",
)


def remove_earlier_result(folder: Path) -> None:
    for file in _result_files(folder):
        file.unlink()


def set_earlier_result_aside(folder: Path) -> None:
    """Move the last run's files to a subfolder, so that they cannot pass for a failed run's result."""
    if not (folder / "result.json").is_file():
        return
    remove_earlier_result(folder / _SET_ASIDE)
    for file in _result_files(folder):
        target = folder / _SET_ASIDE / file.relative_to(folder)
        target.parent.mkdir(parents=True, exist_ok=True)
        file.rename(target)


def _result_files(folder: Path) -> list[Path]:
    return [file for pattern in _RESULT_FILES for file in folder.glob(pattern)]
