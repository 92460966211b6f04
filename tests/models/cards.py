from milscope.schemas.features import EncoderSpec, FeatureSpec
from milscope.schemas.model_card import ModelCard

ENCODER = EncoderSpec(
    name="none", pooling="final", mean=(0, 0, 0), std=(1, 1, 1), resize_filter="bilinear", weights_sha256=None
)


def blank_card(classes=("normal", "tumour"), **fields):
    features = FeatureSpec(encoder=ENCODER, tile_um=128, tile_px=224)
    return ModelCard(**{"name": "m", "classes": list(classes), "features": features} | fields)
