"""A model's card as results and the API show it."""

from milscope.schemas.model_card import ModelCard, TrainingData


def without_digests(card: ModelCard) -> ModelCard:
    """A guessed patient id or a known slide could be tested against those of the training data."""
    if card.training_data is None:
        return card
    shown = TrainingData(
        description=card.training_data.description, slide_counts=card.training_data.slide_counts
    )
    return card.model_copy(update={"training_data": shown})
