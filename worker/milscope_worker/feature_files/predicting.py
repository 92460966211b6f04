"""`predict` for a feature file, with its slide attached if the user has it."""

from contextlib import nullcontext
from pathlib import Path

from milscope.analysis import Analysis
from milscope.exports.folder import write_outputs
from milscope.slides.opening import open_slide
from milscope_models.slide_model import SlideModel
from milscope_worker.analyser import classify
from milscope_worker.feature_files.declared import Declared
from milscope_worker.feature_files.reading import FeatureFile
from milscope_worker.feature_files.sources import FeatureSource


def analyse_features(
    model_folder: Path, source: FeatureSource, declared: Declared, slide_path: Path | None, out: Path
) -> Analysis:
    model, file = SlideModel.load(model_folder), FeatureFile(source, declared)
    file.check_fits(model.card)
    with open_slide(slide_path, declared.mpp) if slide_path else nullcontext() as slide:
        analysis = classify(model, file.bag(slide.info if slide else None))
    write_outputs(analysis, slide_path, out)
    return analysis
