"""The handler of each kind of job. A new kind is a file in this folder and a line here."""

from milscope.schemas.api import ANALYSE_SLIDE
from milscope_worker.attempt import Handler
from milscope_worker.handlers.analyse_slide import AnalyseSlide

HANDLERS: dict[str, type[Handler]] = {ANALYSE_SLIDE: AnalyseSlide}
