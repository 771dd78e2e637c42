import re
import sys
import tomllib

import pytest

import graphscope as gs
from graphscope.backends import openvino
from graphscope.backends.opencl.driver import Driver
from support import REPO


@pytest.mark.parametrize(
    ("extra", "package", "start"),
    [("openvino", "openvino", openvino.runtime.__wrapped__), ("opencl", "pyopencl", Driver)],
)
def test_the_advice_installs_what_the_extra_would(extra, package, start, monkeypatch):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(gs.GraphscopeError, match="is not installed") as caught:
        start()
    project = tomllib.loads((REPO / "pyproject.toml").read_text())["project"]
    advised = re.findall(r'pip install "(.*?)"', str(caught.value))
    assert advised == project["optional-dependencies"][extra]
