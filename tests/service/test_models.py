"""Importing, exporting, choosing and removing models over HTTP."""

import io
import json
import socket
import zipfile

import pytest

from milscope import Client
from milscope.settings import Settings
from milscope.storage.model_files import CARD_FILE, WEIGHTS_FILE
from milscope.storage.model_store import default_model
from milscope_models.slide_model import SlideModel
from tests.running_service import TOKEN, api_client
from tests.service.gateway import problem_of, running_gateway


@pytest.fixture(scope="module")
def gateway(new_data_dir):
    with running_gateway(new_data_dir(), default_model=None, max_upload_bytes=10**7) as gateway:
        yield gateway


@pytest.fixture(scope="module")
def exported(gateway):
    return gateway.http.get("/models/other/file").raise_for_status().content


def repacked(exported, weights=None, **changes):
    packed = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(exported)) as old,
        zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as new,
    ):
        new.writestr(CARD_FILE, json.dumps(json.loads(old.read(CARD_FILE)) | changes))
        if weights != b"":
            new.writestr(WEIGHTS_FILE, weights or old.read(WEIGHTS_FILE))
    return packed.getvalue()


@pytest.mark.parametrize("name", ["other", "lymph-node"])
def test_a_model_goes_out_and_comes_back_whole(gateway, tmp_path, name):
    with Client(gateway.url, TOKEN) as client:
        client.export_model(name, tmp_path / "m.milscope")
        assert client.import_model(tmp_path / "m.milscope", name="copy").name == "copy"
        copy = SlideModel.load(gateway.service.models.path("copy"))
        client.remove_model("copy")
        assert "copy" not in [card.name for card in client.models().items]

    assert copy.card.model_dump() == gateway.service.models.card(name).model_dump() | {"name": "copy"}


def test_a_name_is_taken_over_only_when_asked(gateway, exported):
    assert problem_of(gateway.http.post("/models", content=exported)) == (409, "conflict")
    assert gateway.http.post("/models?replace=true", content=exported).status_code == 201
    for name, status in {"lymph-node": 409, "../up": 422, "": 422}.items():
        answer = gateway.http.post("/models", params={"name": name, "replace": True}, content=exported)
        assert answer.status_code == status


@pytest.mark.parametrize(
    ("spoil", "code"),
    [
        (lambda _: b"", "invalid_model"),
        (lambda _: b"slide,label\n", "invalid_model"),
        (lambda file: file[: len(file) // 2], "invalid_model"),
        (lambda file: file.replace(b"tumour", b"tumouR"), "invalid_model"),
        (lambda file: repacked(file, weights=b""), "invalid_model"),
        (lambda file: repacked(file, weights=b"others"), "invalid_model"),
        (lambda file: repacked(file, feature_width=7), "invalid_model"),
        (lambda file: repacked(file, heads={}), "invalid_model"),
        (lambda file: repacked(file, format_version=99), "newer_format"),
        (lambda file: iter([file, bytes(10**7)]), "too_large"),
    ],
)
def test_a_bad_file_never_becomes_a_model(gateway, exported, spoil, code):
    assert problem_of(gateway.http.post("/models?name=bad", content=spoil(exported)))[1] == code
    assert "bad" not in gateway.service.models.names()
    assert gateway.files("scratch") == []


def test_a_huge_file_is_refused_before_it_is_sent(gateway):
    head = f"POST /models HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {TOKEN}\r\n"
    with socket.create_connection(("127.0.0.1", gateway.http.base_url.port), timeout=30) as connection:
        connection.sendall(f"{head}Content-Length: {2**31}\r\n\r\n".encode())
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_the_chosen_default_holds_for_all_who_share_the_data_folder(gateway):
    data_dir = gateway.folder.root
    assert gateway.http.get("/models").json()["default"] == "lymph-node"
    with Client(gateway.url, TOKEN) as client:
        client.choose_default_model("other")

    assert gateway.job(gateway.add()["job_id"])["model"] == "other"
    assert default_model(Settings(data_dir=data_dir)) == "other"
    assert default_model(Settings(data_dir=data_dir, default_model="tiny")) == "tiny"
    assert problem_of(gateway.http.post("/models/absent/default")) == (422, "unknown_model")
    for kept in ("other", "lymph-node"):
        assert problem_of(gateway.http.delete(f"/models/{kept}")) == (409, "conflict")


def test_the_environment_fixes_the_default(embedded):
    assert embedded.http.get("/models").json()["default_is_fixed"]
    assert "MILSCOPE_DEFAULT_MODEL" in embedded.http.post("/models/other/default").json()["detail"]
    assert problem_of(embedded.http.delete("/models/tiny")) == (409, "conflict")


def test_a_read_only_token_changes_no_model_and_gets_no_digest(gateway, exported):
    seen = {"description": "", "patient_sha256s": ["a-digest"]}
    imported = gateway.http.post("/models?name=seen", content=repacked(exported, training_data=seen))
    assert "a-digest" not in imported.raise_for_status().text
    assert b"a-digest" in gateway.http.get("/models/seen/file").content

    with api_client(gateway.url, gateway.service.tokens.create("reader", read_only=True)) as reader:
        answers = [
            reader.get("/models/seen/file"),
            reader.post("/models?name=new", content=exported),
            reader.post("/models/seen/default"),
            reader.delete("/models/seen"),
        ]
    assert [answer.status_code for answer in answers] == [403] * 4


def with_encoder(gateway, exported, name):
    features = gateway.service.models.card("other").features.model_dump()
    return repacked(exported, features=features | {"encoder": features["encoder"] | {"name": name}})


@pytest.mark.parametrize("encoder", ["/data", "~", "./a", "a/../b", "resnet18=a", "hf-hub:/data", "lab/vit"])
def test_a_card_and_a_study_may_name_the_same_encoders(gateway, exported, encoder):
    cohort = gateway.add_cohort("slide,label\nabsent,normal\n")
    imported = gateway.http.post("/models?name=named", content=with_encoder(gateway, exported, encoder))
    study = {"kind": "train", "name": "new", "encoder": encoder}
    started = gateway.http.post(f"/cohorts/{cohort['id']}/jobs", json=study)
    assert ["takes no path" in it.text for it in (imported, started)] == [encoder != "lab/vit"] * 2


def test_an_export_holds_the_training_slides_outcomes_only_when_asked(gateway, exported, tmp_path):
    seen = {"description": "", "slide_sha256s": ["a-digest"], "labels": {"a-digest": "died at 7 months"}}
    gateway.http.post("/models?name=learned", content=repacked(exported, training_data=seen))
    with Client(gateway.url, TOKEN) as client:
        client.export_model("learned", plain := tmp_path / "plain")
        client.export_model("learned", whole := tmp_path / "whole", outcomes=True)
        client.import_model(plain, name="learned-again")
    assert [b"died at" in file.read_bytes() for file in (plain, whole)] == [False, True]
    assert gateway.service.models.card("learned-again").training_data.slide_sha256s == ["a-digest"]


def test_a_small_archive_that_would_fill_the_memory_is_refused_unread(gateway, exported):
    answer = gateway.http.post("/models?name=bomb", content=repacked(exported, weights=bytes(20 * 2**20)))
    assert problem_of(answer) == (413, "too_large")


def test_the_default_is_replaced_only_by_a_model_that_can_be_the_default(embedded, gateway, exported):
    gateway.http.post("/models/tiny/default").raise_for_status()
    for service in (gateway, embedded):  # there it is chosen, and here the environment fixes it
        before = service.service.models.card("tiny")
        for_feature_files = with_encoder(gateway, exported, "conch_v1")
        answer = service.http.post("/models?name=tiny&replace=true", content=for_feature_files)
        assert problem_of(answer) == (422, "features_mismatch")
        assert service.service.models.card("tiny") == before


def test_a_name_that_is_being_trained_cannot_be_imported(gateway, exported):
    gateway.add(b"a", "a.svs")
    gateway.start_study(gateway.add_cohort("slide,label\na,normal\n"), name="coming")
    for query, content in (("?name=coming", exported), ("?replace=true", repacked(exported, name="coming"))):
        assert problem_of(gateway.http.post(f"/models{query}", content=content)) == (409, "conflict")
