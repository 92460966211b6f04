import subprocess
import sys


def test_help_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "milscope_cli", "--help"]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "predict" in run.stdout
    assert "click" in imported
    assert not imported & {"numpy", "pydantic", "torch"}
