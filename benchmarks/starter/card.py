"""What the starter model says of itself."""

from benchmarks.starter.bags import CLASSES
from benchmarks.starter.patches import PATCH_PX, PATCH_UM
from milscope.schemas.features import EncoderSpec, FeatureSpec
from milscope.schemas.model_card import ModelCard, TrainingData


def starter_card(
    encoder: EncoderSpec, training_patches: int, held_patches: int, atlas_cases: list[str]
) -> ModelCard:
    return ModelCard(
        name="lymph-node",
        description="Looks for metastases in H&E sections of lymph nodes.",
        limitations=[
            "For research, not for diagnosis.",
            "Not validated on whole slides: calibrated on mosaics, and tried on three real node slides.",
            "The only nodes that it saw are sentinel nodes of breast-cancer patients, from two hospitals.",
            "It does not look for lymphoma or inflammation, and calls a node normal that has only those.",
            "It needs a region of lymphoid tissue, so a node that tumour has replaced gets no call.",
            "Its probabilities assume that two slides in five hold tumour, in a lesion of 0.1 to 4 mm.",
        ],
        classes=CLASSES,
        negative_class=CLASSES[0],
        lesion_categories={
            "isolated tumour cells": 0,
            "micrometastasis": 0.2,
            "macrometastasis": 2,
        },  # CAMELYON's
        features=FeatureSpec(encoder=encoder, tile_um=PATCH_UM, tile_px=PATCH_PX),
        training_data=TrainingData(
            description=f"{training_patches:,} PatchCamelyon patches, each with its own label; calibrated on "
            f"mosaics of {held_patches:,} others. PatchCamelyon (Veeling et al. 2018, CC0) is cut from "
            "CAMELYON16 (Ehteshami Bejnordi et al. 2017), whose annotators made the labels. Its encoder also "
            "learned from the features of an ImageNet ResNet-18 (torchvision's, BSD-3-Clause), "
            "and from one skin slide (OpenSlide's test data, CC0). It learned to tell other organs from "
            f"model-labelled tiles of {len(atlas_cases)} cases of the Histopathology Atlas (Balcı et al., "
            f"doi 10.5281/zenodo.6382734, CC BY 4.0): {', '.join(atlas_cases)}."
        ),
    )
