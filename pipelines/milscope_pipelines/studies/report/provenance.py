"""What it takes to repeat a run: its options as they were resolved, the libraries, and the tables."""

import hashlib
import platform
from collections.abc import Mapping
from importlib.metadata import distributions
from pathlib import Path

from milscope.cohorts.cohort_files import CohortFiles
from milscope.cohorts.samples import Per
from milscope.reports.schema import StudyProvenance
from milscope.schemas.model_card import ModelCard
from milscope.schemas.studies import StudyOptions, TrainOptions
from milscope_models.heads import choose_heads

# Those that decode, embed, learn or score.
LIBRARIES = (
    *("milscope", "numpy", "openslide-bin", "openvino", "pillow", "scikit-learn", "scipy", "tifffile"),
    *("timm", "torch", "torchsurv"),
)
_NOT_OF_THE_RESULT = {"kind", "priority", "replace", "annotations"}


def provenance_of(
    options: StudyOptions, card: ModelCard, per: Per, files: CohortFiles, labels: Mapping[str, object]
) -> StudyProvenance:
    """`labels` are the sources of tile labels, by their option."""
    resolved = options.model_dump(mode="json", exclude=_NOT_OF_THE_RESULT) | {"task": card.task, "per": per}
    if isinstance(options, TrainOptions):
        features = card.features
        resolved |= card.model_dump(include={"target", "classes", "negative_class"})
        resolved |= {"heads": choose_heads(options, card), "pooling": features.encoder.pooling}
        resolved |= {"tile_um": features.tile_um, "tile_px": features.tile_px or None}
        resolved["encoder"] = options.encoder or features.encoder.name
    tables = {"table": files.table, "slide_table": files.slide_table, **labels}
    versions = {name: found.version for name in LIBRARIES for found in distributions(name=name)}
    return StudyProvenance(
        options={name: value for name, value in resolved.items() if value not in (None, "", [])},
        libraries={"python": platform.python_version(), **versions},
        table_sha256s={
            option: hashlib.sha256(path.read_bytes()).hexdigest()
            for option, path in tables.items()
            if isinstance(path, Path) and path.is_file()
        },
        corrected_cells=sum(map(len, files.corrections.values())),
    )
