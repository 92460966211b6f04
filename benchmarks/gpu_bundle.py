"""Packs the GPU check for a machine with no network: python -m benchmarks.gpu_bundle FILE [PYTHON_VERSION]

That machine needs x86-64 Linux, that Python (3.12 by default), and STACK. The bundle holds the other
libraries that the check imports, in the versions that are installed here.
"""

import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Collection, Iterable
from importlib.metadata import requires, version
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
STACK = {"numpy", "pillow", "scipy", "torch", "torchvision"}
IMPORTED = [
    "defusedxml",
    "joblib",
    "openslide-bin",
    "openslide-python",
    "platformdirs",
    "psutil",
    "pydantic-settings",
    "pydicom",
    "scikit-learn",
    "shapely",
    "simplejpeg",
    "threadpoolctl",
    "tifffile",
    "timm",
    "torchsurv",
]
SOURCES = [
    "benchmarks",
    "core/milscope",
    "models/milscope_models",
    "pipelines/milscope_pipelines",
    "tests/simulated_gpu",
]
MAKEFILE = "gpu-check:\n\tpython3 -m benchmarks.gpu_check $(if $(REHEARSE),--rehearse)\n"


def with_their_needs(libraries: Iterable[str], but: Collection[str] = ()) -> set[str]:
    waiting, found = list(libraries), set()
    while waiting:
        if (name := canonicalize_name(waiting.pop())) not in {*but, *found}:
            found.add(name)
            needs = map(Requirement, requires(name) or [])
            waiting += [each.name for each in needs if not each.marker or each.marker.evaluate({"extra": ""})]
    return found


def write_bundle(path: Path, python_version: str = "3.12") -> None:
    with tempfile.TemporaryDirectory() as folder:
        bundle = Path(folder)
        platforms = [
            f"--platform=manylinux{glibc}_x86_64" for glibc in ("2014", *(f"_2_{n}" for n in range(17, 29)))
        ]
        options = [
            "--quiet",
            "--no-deps",
            "--no-compile",
            "--only-binary=:all:",
            f"--python-version={python_version}",
        ]
        install = [sys.executable, "-m", "pip", "install", *options, *platforms, f"--target={bundle}"]
        pins = [f"{name}=={version(name)}" for name in with_their_needs(IMPORTED, but=STACK)]
        subprocess.run([*install, *pins], check=True)
        for source in SOURCES:
            place = source if source.startswith("tests") else Path(source).name
            shutil.copytree(ROOT / source, bundle / place, ignore=shutil.ignore_patterns("__pycache__"))
        for file in ("__init__.py", "drawing.py"):
            shutil.copy(ROOT / "tests" / file, bundle / "tests")
        (bundle / "milscope.dist-info").mkdir()
        (bundle / "milscope.dist-info/METADATA").write_text(
            f"Name: milscope\nVersion: {version('milscope')}\n"
        )
        (bundle / "Makefile").write_text(MAKEFILE)
        path.parent.mkdir(exist_ok=True)
        with tarfile.open(path, "w:gz", compresslevel=6) as archive:
            archive.add(bundle, "gpu-check")
    print(f"{path}: {path.stat().st_size / 1e6:.0f} MB")


if __name__ == "__main__":
    write_bundle(Path(sys.argv[1]), *sys.argv[2:])
