"""What the starter model's encoder learns from: the patches' labels, and a general network's features."""

from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from torch import Tensor
from torch.nn.utils import fuse_conv_bn_eval

from benchmarks.starter.patches import GLASS, PATCH_PX, Pixels
from milscope_models.compact.augmentation import Augmentation
from milscope_models.compact.lessons import Lessons, TileTargets
from milscope_models.compact.student import has_bfloat16
from milscope_models.compact.training import Recipe
from milscope_models.encoders.loading import load_encoder, resolve_encoder
from milscope_models.standardiser import Standardiser

NORMAL, TUMOUR, OTHER_TISSUE = range(3)
# Other tissue is half "normal", which holds its tumour score down, and half a class of its own, which moves
# its features away from those of lymph nodes.
LABELS = torch.tensor([[1, 0, 0], [0, 1, 0], [0.5, 0, 0.5]])
GLASS_PATCHES = 100
GENERAL_FEATURES = 96
RECIPE = Recipe(
    steps=16_000,
    augmentation=Augmentation(zoom=0.15, blur_px=1, compression=0.7),
    pasted_share=0.1,
    cropped_share=0.75,
    label_weight=0.8,
    probability_weight=0.2,
    feature_weight=1.5,
)


def lessons_of(pixels: Pixels, is_tumour: NDArray[np.bool_], other: Pixels) -> Lessons:
    glass = np.full((GLASS_PATCHES, *pixels.shape[1:]), GLASS, np.uint8)
    classes = np.r_[is_tumour, [NORMAL] * len(glass), [OTHER_TISSUE] * len(other)]
    return Lessons(
        torch.from_numpy(np.concatenate([pixels, glass, other])),
        class_count=len(LABELS),
        labels=LABELS[classes],
        tile_weights=torch.tensor([1, 1.5, 0.3])[classes],
    )


@torch.no_grad()
def general_features(pixels: Tensor) -> Tensor:
    """The textures that an ImageNet ResNet-18 sees in the enlarged patches."""
    encoder = load_encoder(resolve_encoder("resnet18", "enlarged_texture"), PATCH_PX)
    precision = torch.bfloat16 if has_bfloat16(pixels.device) else torch.float32
    for block in list(encoder.modules()):  # folded, the normalisations cost no time
        for convolution, norm in (("conv1", "bn1"), ("conv2", "bn2")):
            if hasattr(block, convolution):
                fused = fuse_conv_bn_eval(getattr(block, convolution), getattr(block, norm))
                block.add_module(convolution, fused.to(precision, memory_format=torch.channels_last))
                block.add_module(norm, torch.nn.Identity())
    with torch.autocast("cpu", torch.bfloat16, enabled=precision == torch.bfloat16):
        return torch.cat([encoder(batch) for batch in pixels.split(16)])


def with_teacher(lessons: Lessons, features: Tensor) -> Lessons:
    """Add the principal components of the general features, and a logistic regression's probabilities.

    Labels alone would let the encoder forget what tells tissues apart, which it needs to know foreign tissue.
    The regression softens the labels of patches whose tumour is a few cells, or cropped away.
    """
    assert lessons.labels is not None
    features = Standardiser(features.shape[1]).fit(features)(features)
    variances, axes = torch.linalg.eigh(features.T.cov())
    # Halfway to white, so that stain does not swamp the rest.
    components = features @ (axes * variances.abs() ** -0.25)[:, -GENERAL_FEATURES:]
    classes = (lessons.labels @ torch.tensor([0.0, 1, 4])).long()
    regression = LogisticRegression(C=0.02, max_iter=500).fit(features, classes)
    probabilities = torch.from_numpy(regression.predict_proba(features)).float() @ LABELS
    return replace(lessons, teacher=TileTargets(probabilities, components / components.std()))
