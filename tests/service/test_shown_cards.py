from dataclasses import replace

from milscope.schemas.model_card import TrainingData
from milscope.storage.model_files import CARD_FILE
from tests.core.results.analyses import lattice, make_analysis

SEEN = TrainingData(
    description="9 slides",
    slide_sha256s=["a-digest"],
    patient_sha256s=["a-digest"],
    calibration_sha256s=["a-digest"],
)


def test_the_list_of_models_shows_no_digest_of_a_patient_or_slide(gateway):
    card = gateway.service.models.card("tiny").model_copy(update={"training_data": SEEN})
    with gateway.service.models.adding("trained") as folder:
        (folder / CARD_FILE).write_text(card.model_dump_json(), encoding="utf-8")
    listed = gateway.http.get("/models").text
    gateway.service.models.remove("trained")

    assert ("9 slides" in listed, "a-digest" in listed) == (True, False)


def test_a_results_card_holds_no_digest_of_a_patient_or_slide(tmp_path):
    analysis = make_analysis(lattice(1, 1), [1])
    replace(analysis, card=analysis.card.model_copy(update={"training_data": SEEN})).save(tmp_path)
    stored = (tmp_path / CARD_FILE).read_text(encoding="utf-8")

    assert ("9 slides" in stored, "a-digest" in stored) == (True, False)
