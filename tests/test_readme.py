"""The README's commands as they stand there, on a wheel that is installed outside the checkout."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import httpx
import pytest

from examples.demo import sample_slide
from tests.drawing import draw_tissue, write_svs

ROOT = Path(__file__).parents[1]

pytestmark = [pytest.mark.usefixtures("resnet18"), pytest.mark.timeout(900)]


@pytest.fixture(scope="module")
def wheel_programs(tmp_path_factory):
    """The bin folder of a new environment that holds the wheel, and borrows only its dependencies."""
    folder = tmp_path_factory.mktemp("wheel")
    built = shutil.ignore_patterns(".*", "__pycache__", "node_modules", "static", "dist")
    shutil.copytree(ROOT, folder / "source", ignore=built)  # the build replaces what other tests are using
    shutil.copy(ROOT / ".gitignore", folder / "source")
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder, folder / "source"], check=True)
    shutil.rmtree(folder / "source")
    venv.create(folder / "venv", symlinks=True)
    python = folder / "venv" / "bin" / "python"
    install = ["install", "--no-deps", *folder.glob("*.whl")]
    subprocess.run([sys.executable, "-m", "pip", "--python", python, *install], check=True)
    (packages,) = folder.glob("venv/lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return python.parent


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    folder = tmp_path_factory.mktemp("work")
    write_svs(folder / "slide.svs", draw_tissue())
    return folder


def start(command, work, **options):
    environment = os.environ | {"MILSCOPE_DATA_DIR": str(work / "data"), "SLIDE": str(work / "slide.svs")}
    return subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, text=True, start_new_session=True, **options
    )


def read_until(process, pattern):
    printed = ""
    for line in process.stdout:
        printed += line
        if found := re.search(pattern, printed):
            return found
    pytest.fail(printed)


def test_the_installed_wheel_serves_the_viewer_and_runs_the_readmes_commands(wheel_programs, work):
    blocks = re.findall(r"```(bash|python)\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    script = "".join(
        code if language == "bash" else f"python <<'END'\n{code}END\n" for language, code in blocks
    )
    with start([wheel_programs / "milscope", "up", "--port", "0"], work, cwd=work) as service:
        try:
            url = read_until(service, r"milscope is at (\S+)")[1]
            page = httpx.get(url, timeout=60).text
            assert httpx.get(f"{url}/{re.search(r'assets/[^.]+[.]js', page)[0]}").status_code == 200
            script = f'PATH="{wheel_programs}:$PATH"\n' + script.replace("http://127.0.0.1:8000", url)
            with start(["bash", "-ec", script], work, cwd=work) as commands:
                printed = commands.stdout.read()
        finally:
            service.terminate()
    assert commands.returncode == 0, printed
    job, _ = json.JSONDecoder().raw_decode(printed[printed.index('{"') :])
    assert job["result"]["provenance"]["model"] == "lymph-node"
    assert printed.count(str(job["result"]["probabilities"])) == 2  # by the library, and by the client
    predicted = json.loads((work / "results" / "slide" / "result.json").read_text())
    assert predicted["probabilities"] == job["result"]["probabilities"]
    assert {"tiles.csv", "heatmap.png"} < {path.name for path in (work / "results" / "slide").iterdir()}


def test_make_demo_prints_a_result_and_a_link_and_serves_until_ctrl_c(work):
    command = ["make", "--old-file=install", "demo", "PORT=0", f"BIN={Path(sys.executable).parent}"]
    with start(command, work, cwd=ROOT) as demo:
        try:
            found = read_until(
                demo, r"(?s)slide.svs: no call .*Open the viewer: (\S+)/#token=(\S+)&slide=(\S+)"
            )
            url, token, slide_id = found.groups()
            row = httpx.get(f"{url}/slides/{slide_id}", headers={"Authorization": f"Bearer {token}"}).json()
        finally:
            os.killpg(demo.pid, signal.SIGINT)
    assert row["job"]["status"] == "succeeded"
    with pytest.raises(httpx.ConnectError):
        httpx.get(url)


def test_the_demos_sample_is_the_real_scanner_file(shared_data, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert sample_slide().read_bytes() == (shared_data / "scanner" / "CMU-1-Small-Region.svs").read_bytes()
