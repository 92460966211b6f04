"""What the starter model says of itself."""

from milscope.schemas.features import FeatureSpec
from milscope.schemas.model_card import ModelCard, TrainingData
from milscope_models.encoders.loading import resolve_encoder

PATCH_PX, PATCH_UM = 96, 93.312


def starter_card(training_patches: int, validation_patches: int) -> ModelCard:
    encoder = resolve_encoder("timm/resnet18.tv_in1k", "enlarged_texture")
    return ModelCard(
        name="lymph-node",
        description="Looks for breast-cancer metastases in H&E sections of lymph nodes.",
        limitations=[
            "For research, not for diagnosis.",
            "Not validated on whole slides: trained, calibrated and measured on bags of small patches.",
            "It saw only sentinel lymph nodes of breast-cancer patients, from two hospitals.",
            "It is calibrated for lesions of 1% of the tissue or more, and will miss most smaller ones.",
            "Its probabilities assume that two slides in five hold tumour.",
        ],
        classes=["normal", "tumour"],
        negative_class="normal",
        features=FeatureSpec(encoder=encoder, tile_um=PATCH_UM, tile_px=PATCH_PX),
        training_data=TrainingData(
            description=f"Random bags of {training_patches:,} PatchCamelyon patches, with one label a bag; "
            f"calibrated on bags of {validation_patches:,} others. PatchCamelyon (Veeling et al. 2018, CC0) "
            "is cut from CAMELYON16 (Ehteshami Bejnordi et al. 2017), whose annotators made the labels."
        ),
    )
