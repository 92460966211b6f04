"""What the starter model says of itself."""

from benchmarks.starter.bags import CLASSES
from benchmarks.starter.patches import PATCH_PX, PATCH_UM
from milscope.schemas.features import EncoderSpec, FeatureSpec
from milscope.schemas.model_card import ModelCard, TrainingData


def starter_card(encoder: EncoderSpec, training_patches: int, held_patches: int) -> ModelCard:
    return ModelCard(
        name="lymph-node",
        description="Looks for breast-cancer metastases in H&E sections of lymph nodes.",
        limitations=[
            "For research, not for diagnosis.",
            "Not validated on whole slides: trained, calibrated and measured on small patches.",
            "It saw only sentinel lymph nodes of breast-cancer patients, from two hospitals.",
            "It is calibrated for lesions of 1% of the tissue or more, and will miss most smaller ones.",
            "Its probabilities assume that two slides in five hold tumour.",
        ],
        classes=CLASSES,
        negative_class=CLASSES[0],
        features=FeatureSpec(encoder=encoder, tile_um=PATCH_UM, tile_px=PATCH_PX),
        training_data=TrainingData(
            description=f"{training_patches:,} PatchCamelyon patches, each with its own label; calibrated on "
            f"mosaics of {held_patches:,} others. PatchCamelyon (Veeling et al. 2018, CC0) is cut from "
            "CAMELYON16 (Ehteshami Bejnordi et al. 2017), whose annotators made the labels. Its encoder also "
            "learned from the features of an ImageNet ResNet-18 (torchvision's, BSD-3-Clause), "
            "and from one skin slide (OpenSlide's test data, CC0) as other tissue."
        ),
    )
