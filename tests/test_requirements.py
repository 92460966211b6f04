"""The stated versions of Python, Node.js and libraries are ones that work."""

import json
import re
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


@pytest.mark.parametrize(("name", "faulty"), [("pydicom", "3.0.0"), ("openslide-bin", "4.0.0.14")])
def test_a_faulty_release_is_not_admitted(name, faulty):
    ranges = {each.name: each.specifier for each in map(Requirement, PROJECT["dependencies"])}
    assert faulty not in ranges[name]


def test_no_python_is_admitted_that_torch_refuses():
    admitted = SpecifierSet(PROJECT["requires-python"]).filter(["3.10", "3.11", "3.14.1", "3.14.2", "3.15"])
    assert list(admitted) == ["3.11", "3.14.2"]


def test_the_viewer_asks_for_the_node_that_its_bundler_needs():
    bundler = json.loads((ROOT / "web/package-lock.json").read_text())["packages"]["node_modules/vite"]
    assert json.loads((ROOT / "web/package.json").read_text())["engines"] == bundler["engines"]


def test_the_version_is_newer_than_every_earlier_release():
    _, *earlier = re.findall(r"^## (\S+)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)
    assert Version(PROJECT["version"]) > max(map(Version, earlier))
