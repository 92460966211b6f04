import shutil

import pytest

from milscope.errors import MilscopeError
from milscope.storage.data_folder import DataFolder
from milscope.storage.model_store import ModelStore
from milscope_models.slide_model import SlideModel


@pytest.fixture
def store(tmp_path):
    return ModelStore(DataFolder(tmp_path))


def add(store, model, description="first", replace=False):
    with store.adding("m", replace=replace) as folder:
        model.with_card(description=description).save(folder)


def test_a_store_sees_a_model_added_by_another(store, model, tmp_path):
    assert store.names() == ["lymph-node"]
    add(ModelStore(DataFolder(tmp_path)), model)
    assert store.names() == ["lymph-node", "m"]


def test_a_model_is_replaced_only_on_request(store, model):
    add(store, model)
    with pytest.raises(MilscopeError, match="`replace`"):
        add(store, model, "second")
    add(store, model, "second", replace=True)
    assert store.card("m").description == "second"


def test_a_reader_keeps_the_model_it_found_while_that_is_replaced(store, model):
    add(store, model)
    found = store.path("m")
    add(store, model, "second", replace=True)
    assert SlideModel.load(found).card.description == "first"


def test_a_failed_replacement_keeps_the_old_model(store, model):
    add(store, model)
    with pytest.raises(KeyboardInterrupt), store.adding("m", replace=True):
        raise KeyboardInterrupt
    assert SlideModel.load(store.path("m")).card.description == "first"


def test_a_folder_copied_in_is_a_model_and_can_be_replaced(store, model, tmp_path):
    shutil.copytree(store.path("lymph-node"), tmp_path / "models" / "m")
    assert store.card("m").name == "m"
    add(store, model, replace=True)
    assert store.card("m").description == "first"


def test_removing_leaves_no_weights(store, model, tmp_path):
    for _ in range(3):
        add(store, model, replace=True)
    assert len(list((tmp_path / "models" / ".versions").rglob("*.safetensors"))) == 2
    store.remove("m")
    assert store.names() == ["lymph-node"]
    assert not list(tmp_path.rglob("*.safetensors"))


def test_a_shipped_model_is_neither_replaced_nor_removed(store):
    with pytest.raises(MilscopeError, match="ships with milscope"):
        store.check_name("lymph-node", replace=True)
    with pytest.raises(MilscopeError, match="ships with milscope"):
        store.remove("lymph-node")


@pytest.mark.parametrize("name", ["", "../shipped/lymph-node", ".versions", "a/b", "m\n", "a\0", "x" * 300])
def test_a_name_is_never_a_path(store, name):
    with pytest.raises(MilscopeError, match="unknown_model"):
        store.card(name)
    with pytest.raises(MilscopeError, match="invalid_input"):
        store.check_name(name)
