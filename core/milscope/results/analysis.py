"""A finished analysis, and the folder that stores it."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from milscope.errors import ErrorCode, MilscopeError
from milscope.geometry import Tiles
from milscope.schemas.model_card import ModelCard, without_digests
from milscope.schemas.result import RESULT_FORMAT_VERSION, Result
from milscope.slides.content import content_sha256


@dataclass(frozen=True, eq=False)
class Analysis:
    result: Result
    card: ModelCard  # as it stood then: the model may since have been replaced
    tiles: Tiles
    attention: NDArray[np.float32]  # (branches, tiles); each row sums to 1; no rows without ACMIL
    tile_probabilities: NDArray[np.float32] | None  # (tiles, classes)
    tile_labels: NDArray[np.int64] | None  # (tiles,): indices into card.classes

    def save(self, folder: Path) -> None:
        """Write into an existing folder; the caller makes it appear atomically."""
        (folder / "result.json").write_text(self.result.model_dump_json(indent=2), encoding="utf-8")
        (folder / "model.json").write_text(without_digests(self.card).model_dump_json(), encoding="utf-8")
        scores = {"tile_probabilities": self.tile_probabilities, "tile_labels": self.tile_labels}
        np.savez(
            folder / "tiles.npz",
            allow_pickle=False,
            corners_px=self.tiles.corners_px,
            footprint_px=(self.tiles.width_px, self.tiles.height_px),
            attention=self.attention,
            **{name: values for name, values in scores.items() if values is not None},
        )

    def check_slide(self, slide_path: Path) -> None:
        """Two slides can have one size, and a map over the wrong tissue looks as good as a right one."""
        if self.result.provenance.slide_sha256 is None:
            raise MilscopeError(
                ErrorCode.INVALID_INPUT,
                "This result comes from a feature file alone, so its slide is not known. "
                "Run `milscope predict` again, and attach the slide with `slides`.",
            )
        if self.result.provenance.slide_sha256 != content_sha256(slide_path):
            raise MilscopeError(
                ErrorCode.INVALID_INPUT,
                f"{slide_path} is not the slide that gave this result. If it has been edited since, "
                "analyse it again.",
            )

    @classmethod
    def load(cls, folder: Path) -> Self:
        try:
            result = json.loads((folder / "result.json").read_bytes())
            if result["format_version"] > RESULT_FORMAT_VERSION:
                raise MilscopeError(
                    ErrorCode.NEWER_FORMAT,
                    f"A newer milscope wrote the result in {folder}. Upgrade to open it.",
                )
            with np.load(folder / "tiles.npz") as arrays:
                return cls(
                    result=Result.model_validate(result),
                    card=ModelCard.model_validate_json((folder / "model.json").read_bytes()),
                    tiles=Tiles(arrays["corners_px"], *arrays["footprint_px"].tolist()),
                    attention=arrays["attention"],
                    tile_probabilities=arrays.get("tile_probabilities"),
                    tile_labels=arrays.get("tile_labels"),
                )
        except (FileNotFoundError, EOFError, BadZipFile, KeyError, TypeError, ValueError) as error:
            raise MilscopeError(
                ErrorCode.INVALID_INPUT,
                f"{folder} is not a whole result, with result.json, model.json and tiles.npz as "
                "`milscope predict` writes them. Analyse the slide again.",
            ) from error
