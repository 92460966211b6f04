"""How each head learns."""

from collections.abc import Iterator

import torch
from torch import Tensor

from milscope.schemas.training import TrainingOptions
from milscope_models.heads.acmil import Acmil, bag_loss, diversity_loss, semantic_loss
from milscope_models.heads.targetedmil import TargetedMil, with_negative_logit
from milscope_models.network import top_tile_mean
from milscope_models.training.loop import Learner

WARM_UP_EXPONENT = 0.75  # TargetedMIL starts on the best N ** 0.75 tiles of a bag


def acmil_learner(acmil: Acmil, options: TrainingOptions) -> Learner:
    def loss(bags: Iterator[Tensor], labels: list[int], progress: float) -> Tensor:
        output = acmil(next(bags), options.top_k, options.mask_probability)
        label = torch.tensor(labels[0], device=output.slide_logits.device)
        return (
            bag_loss(output.slide_logits, label)
            + semantic_loss(output.branch_logits, label)
            + options.diversity_weight * diversity_loss(output.attention)
        )

    return Learner(
        head="acmil",
        member=1,
        module=acmil,
        optimiser=torch.optim.Adam(
            acmil.parameters(), options.acmil_learning_rate, weight_decay=1e-4, fused=True
        ),
        epochs=options.acmil_epochs,
        batch_bags=1,
        loss=loss,
        slide_logits=lambda bag: acmil(bag).slide_logits,
    )


def targetedmil_learner(
    model: TargetedMil, member: int, negative: int, top_exponent: float, options: TrainingOptions
) -> Learner:
    def loss(bags: Iterator[Tensor], labels: list[int], progress: float) -> Tensor:
        negative_first = [0 if label == negative else label + (label < negative) for label in labels]
        exponent = WARM_UP_EXPONENT * max(0, 1 - progress / options.warm_up_share)
        losses = model(bags, torch.tensor(negative_first, device=model.prior.weight.device), exponent)
        total: Tensor = losses.total(options.alpha)
        return total / options.alpha  # on the scale of the validation loss; AdamW's steps do not change

    return Learner(
        head="targetedmil",
        member=member,
        module=model,
        optimiser=torch.optim.AdamW(
            model.parameters(),
            options.targetedmil_learning_rate,
            weight_decay=options.targetedmil_weight_decay,
            fused=True,
        ),
        epochs=options.targetedmil_epochs,
        warm_up_epochs=int(options.warm_up_share * options.targetedmil_epochs),
        batch_bags=8,
        loss=loss,
        slide_logits=lambda bag: top_tile_mean(
            with_negative_logit(model.scorer(bag), negative), top_exponent
        ),
    )
