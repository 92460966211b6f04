"""A model's card as results and the API show it."""

from milscope.schemas.model_card import ModelCard


def without_digests(card: ModelCard) -> ModelCard:
    """A guessed patient id or a known slide could be tested against those of the training data."""
    if card.training_data is None:
        return card
    training_data = card.training_data.model_copy(update={"slide_sha256s": [], "patient_sha256s": []})
    return card.model_copy(update={"training_data": training_data})
