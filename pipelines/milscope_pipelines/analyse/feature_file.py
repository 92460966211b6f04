"""`predict` for a feature file, with its slide attached if the user has it."""

from dataclasses import replace
from pathlib import Path

from milscope.cohorts.feature_sources import FeatureSource
from milscope.errors import ErrorCode, MilscopeError
from milscope.results.analysis import Analysis
from milscope.results.output_folder import write_outputs
from milscope.schemas.feature_options import FeatureOptions
from milscope.slides.content import content_sha256
from milscope.slides.opening import open_slide
from milscope_pipelines.analyse.analyser import classify, load_model
from milscope_pipelines.analyse.requests import ModelFiles
from milscope_pipelines.features.bag import Bag
from milscope_pipelines.features.files.reading import FeatureFile


def analyse_features(
    model_files: ModelFiles,
    source: FeatureSource,
    declared: FeatureOptions,
    slide_path: Path | None,
    out: Path | None,
    quality_checks: bool = True,
) -> Analysis:
    model, file = load_model(model_files), FeatureFile(source, declared)
    file.check_fits(model.card)
    bag = attached_bag(file, slide_path, declared.mpp) if slide_path else file.bag()
    analysis = classify(model, replace(bag, quality_checks=quality_checks))
    if out:
        write_outputs(analysis, slide_path, out)
    return analysis


def attached_bag(file: FeatureFile, slide_path: Path, mpp: float | None) -> Bag:
    with open_slide(slide_path, mpp) as slide:
        bag = file.bag(slide.info)
    if not bag.tiles.has_positions:
        raise MilscopeError(
            ErrorCode.INVALID_INPUT,
            "Its tiles' positions are not known, so nothing can be drawn on the slide. Leave out `slides`.",
        )
    slide_sha256 = content_sha256(slide_path)
    if bag.slide_sha256 not in (None, slide_sha256):
        raise MilscopeError(
            ErrorCode.FEATURES_MISMATCH,
            f"Its tiles come from another slide than {slide_path.name}. Attach its own slide.",
        )
    return replace(bag, slide_sha256=slide_sha256)
