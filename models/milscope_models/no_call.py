"""When a model makes no call, and what its results must warn of."""

from torch import Tensor

from milscope.schemas.base import Notice
from milscope.schemas.model_card import ModelCard


def no_call_reason(card: ModelCard, tile_novelty: Tensor) -> Notice | None:
    if card.reference is None:
        return None
    if tile_novelty.median() > card.reference.novelty_limit:
        share = float((tile_novelty > card.reference.novelty_limit).float().mean())
        return Notice(
            code="unfamiliar_tissue",
            message=f"No call: {share:.0%} of this slide's tissue looks unlike what {card.name} was trained "
            "on. It may be another tissue or stain, or out of focus. Look at the slide, then scan it again "
            "or choose a model for this tissue.",
        )
    if card.negative_class and len(tile_novelty) > card.reference.most_tiles:
        return Notice(
            code="too_many_tiles",
            message=f"No call: this slide has {len(tile_novelty):,} tiles, and {card.name} can judge up to "
            f"{card.reference.most_tiles:,}. In so much tissue some tiles look abnormal by chance. Analyse "
            "an outlined part, or calibrate the model on slides of this size (`milscope models calibrate`).",
        )
    return None


def warnings_for(card: ModelCard, tile_count: int) -> list[Notice]:
    warnings = []
    if card.reference is None:
        message = (
            f"The tissue was not checked: {card.name} does not know what its training slides looked like, so "
            "it gives a call on any tissue. Give it reference slides with `milscope models calibrate`."
        )
        warnings.append(Notice(code="tissue_not_checked", message=message))
    covered = card.calibration
    is_large = covered and card.negative_class and tile_count > covered.most_tiles * 2
    if covered and (is_large or tile_count < covered.fewest_tiles / 2):
        message = (
            f"This slide has {tile_count:,} tiles, and {card.name} was calibrated on slides of "
            f"{covered.fewest_tiles:,} to {covered.most_tiles:,}. Trust its probabilities less."
        )
        warnings.append(Notice(code="unusual_size", message=message))
    return warnings
