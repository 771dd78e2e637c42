import os
import signal
import sys
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["GRAPHSCOPE_TRACEBACK"] = "1"  # so that a crash cannot pass for a refusal

# A shell's background job ignores SIGINT, and the tests of Ctrl+C would then never end.
signal.signal(signal.SIGINT, signal.default_int_handler)

# `make test-all` puts a newer PoCL here if PyPI's does not know this CPU.
if (icd := Path(sys.prefix, "pocl/etc/OpenCL/vendors/pocl.icd")).exists():
    os.environ.setdefault("OCL_ICD_VENDORS", icd.read_text().strip())

import pytest  # noqa: E402

import graphscope as gs  # noqa: E402
from verify_fixture import _tools, verify  # noqa: E402, F401


@pytest.fixture(scope="session")
def inception():
    return gs.record(gs.load("sample:inception"), backends=["npu"])


@pytest.fixture
def cli(monkeypatch, capfdbinary, tmp_path):
    """Runs the real entry point in this process, in an empty folder."""
    from graphscope.cli import main_in_this_process
    from support import Result

    monkeypatch.chdir(tmp_path)

    def run(*words):
        monkeypatch.setattr("sys.argv", ["graphscope", *map(str, words)])
        with pytest.raises(SystemExit) as stop:
            main_in_this_process()
        out, err = capfdbinary.readouterr()
        return Result(stop.value.code, out, err.decode())

    return run
