import re

from click.testing import CliRunner

from milscope_cli.main import main
from tests.servers import free_port
from tests.tiny_encoder import save_tiny_encoder
from tests.tiny_model import save_tiny_model


def doctor(**settings):
    """The exit status, and each part's verdict and detail."""
    variables = {f"MILSCOPE_{name.upper()}": str(value) for name, value in settings.items()}
    outcome = CliRunner().invoke(main, ["doctor"], env=variables, catch_exceptions=False)
    lines = re.findall(r"^(\w+) +(\w+) +(.*)", outcome.stdout, re.MULTILINE)
    return outcome.exit_code, {part: f"{verdict} {detail}" for verdict, part, detail in lines}


def test_a_sound_installation_passes_with_no_worker(tmp_path, tiny_encoder):
    save_tiny_model(tmp_path, tiny_encoder)

    status, findings = doctor(data_dir=tmp_path, default_model="tiny", device="cpu")

    assert status == 0, findings
    assert findings.keys() >= {"OpenSlide", "device", "broker", "catalog", "encoder", "disk"}
    assert findings["workers"].startswith("note")


def test_each_fault_is_reported_without_a_password(tmp_path):
    (encoder := tmp_path / "encoder").mkdir()
    save_tiny_encoder(encoder)
    save_tiny_model(tmp_path, encoder)
    (encoder / "model.safetensors").unlink()

    status, findings = doctor(
        data_dir=tmp_path,
        default_model="tiny",
        device="cuda:99",
        redis_url=f"redis://:hunter2@127.0.0.1:{free_port()}",
        database_url=f"postgresql://user:hunter2@127.0.0.1:{free_port()}/none",
    )

    failed = {part for part, finding in findings.items() if finding.startswith("FAIL")}
    assert (status, failed) == (1, {"device", "broker", "catalog", "erasures", "encoder"})
    assert "hunter2" not in str(findings)


def test_a_data_folder_that_cannot_be_made_is_reported(tmp_path):
    (tmp_path / "file").touch()

    assert re.match(r"FAIL .*MILSCOPE_DATA_DIR", doctor(data_dir=tmp_path / "file" / "data")[1]["folder"])
