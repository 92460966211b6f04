"""The handler of each kind of job. A new kind is a class in this folder and a line here."""

from milscope.schemas.api import ANALYSE_SLIDE, EMBED_SLIDE, EMBED_TILES, FIT_FOLD
from milscope_worker.attempt import Handler
from milscope_worker.handlers.analyse_cohort import AnalyseCohort
from milscope_worker.handlers.analyse_slide import AnalyseSlide, EmbedTiles
from milscope_worker.handlers.study import EmbedSlide, FitFold, RunStudy

HANDLERS: dict[str, type[Handler]] = {
    ANALYSE_SLIDE: AnalyseSlide,
    EMBED_TILES: EmbedTiles,
    "analyse": AnalyseCohort,
    "train": RunStudy,
    "evaluate": RunStudy,
    "distil": RunStudy,
    EMBED_SLIDE: EmbedSlide,
    FIT_FOLD: FitFold,
}
