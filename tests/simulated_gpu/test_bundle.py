import subprocess
import sys
from importlib.metadata import packages_distributions

from packaging.utils import canonicalize_name

from benchmarks.gpu_bundle import IMPORTED, ROOT, STACK, with_their_needs


def test_the_gpu_check_imports_only_what_its_bundle_and_a_usual_stack_hold():
    there = with_their_needs([*IMPORTED, *STACK]) | {"milscope", "pip"}
    absent = [
        module
        for module, names in packages_distributions().items()
        if there.isdisjoint(map(canonicalize_name, names))
    ]
    program = f"import sys; sys.modules.update(dict.fromkeys({absent})); import benchmarks.gpu_check"
    assert "openvino" in absent
    subprocess.run([sys.executable, "-c", program], cwd=ROOT, check=True)
