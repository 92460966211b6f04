import json

import pytest

from milscope.errors import MilscopeError
from milscope.storage.model_files import CARD_FILE, parse_card
from milscope.storage.model_store import SHIPPED_MODELS
from milscope_models.encoders.known import KNOWN_ENCODERS


def encoder_of_a_card_with(arguments):
    card = json.loads((SHIPPED_MODELS / "lymph-node" / CARD_FILE).read_bytes())
    card["features"]["encoder"]["arguments"] = arguments
    return parse_card(json.dumps(card).encode()).features.encoder


@pytest.mark.parametrize(
    "arguments",
    [{"checkpoint_path": "other.pth"}, {"pretrained_cfg_overlay": {"file": "other.pth"}}, {"cache_dir": "."}],
)
def test_a_card_cannot_point_its_encoder_at_other_weights(arguments):
    with pytest.raises(MilscopeError, match="invalid_model"):
        encoder_of_a_card_with(arguments)


@pytest.mark.parametrize("name", KNOWN_ENCODERS)
def test_a_card_holds_each_known_encoders_arguments_unchanged(name):
    arguments = KNOWN_ENCODERS[name].arguments
    assert repr(encoder_of_a_card_with(arguments).arguments) == repr(arguments)
