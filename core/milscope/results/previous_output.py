"""A slide's folder holds the files of one result only, and none that the last run did not give."""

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
)


def remove_earlier_result(folder: Path) -> None:
    for file in _result_files(folder):
        file.unlink()


def set_earlier_result_aside(folder: Path) -> None:
    """For a slide that has failed: that result is not lost, and cannot pass for this run's."""
    if not (folder / "result.json").is_file():
        return
    remove_earlier_result(folder / _SET_ASIDE)
    for file in _result_files(folder):
        target = folder / _SET_ASIDE / file.relative_to(folder)
        target.parent.mkdir(parents=True, exist_ok=True)
        file.rename(target)


def _result_files(folder: Path) -> list[Path]:
    return [file for pattern in _RESULT_FILES for file in folder.glob(pattern)]
