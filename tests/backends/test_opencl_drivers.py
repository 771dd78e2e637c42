"""Finding an OpenCL driver, and what is said of a missing or broken one."""

import os
from unittest.mock import Mock

import onnx
import pytest

import graphscope as gs
from backends.opencl_checks import agrees
from graphscope.backends.opencl import require_working_driver, trial
from graphscope.backends.opencl.driver import choose_device
from support import command, floats, model

pytestmark = pytest.mark.slow


def test_a_run_prints_nothing_of_the_driver_and_leaves_no_files(driver, tmp_path):
    onnx.save(model("g (float[2] x) => (float[2] y) { y = Relu(x) }"), tmp_path / "m.onnx")
    env = {"TMPDIR": str(tmp_path), "PYOPENCL_CTX": driver.device.platform.name}
    result = command("run", "m.onnx", "--backend", "opencl", env=env, cwd=tmp_path)
    assert result.code == 0 and result.out.startswith("y ")
    assert [line[:23] for line in result.err.splitlines()] == ["graphscope: no --inputs"]
    assert os.listdir(tmp_path) == ["m.onnx"]


def test_listing_backends_does_not_import_pyopencl(tmp_path):
    (tmp_path / "pyopencl.py").write_text("import os; os.abort()")
    assert "opencl" in command("list", "backends", env={"PYTHONPATH": str(tmp_path)}).out


def test_without_the_extra_it_cannot_be_chosen(tmp_path):
    (tmp_path / "pyopencl.py").write_text("raise ModuleNotFoundError(name='pyopencl')")
    env = {"PYTHONPATH": str(tmp_path)}
    result = command("run", "sample:inception", "--backend", "opencl", env=env)
    assert (result.code, result.out, result.err.count("\n")) == (2, "", 1), result.err
    assert 'not installed; run pip install "pyopencl>=2025.1"' in result.err


@pytest.fixture
def pocl(driver):
    if driver.device.platform.name != "Portable Computing Language":
        pytest.skip("this breaks only PoCL")


def test_a_driver_that_aborts_is_found_out_even_with_a_warm_cache(pocl, driver, monkeypatch):
    agrees("y = Concat<axis=0>(x)", {"x": floats(4)})  # the trial's kernel is now in the cache
    if "PoCL 3.0" not in driver.device.platform.version:
        pytest.skip("other builds of PoCL find a linker without PATH")
    monkeypatch.setenv("PATH", os.devnull)
    with pytest.raises(gs.GraphscopeError, match="crashed .*SIGABRT.*install binutils"):
        require_working_driver.__wrapped__()


@pytest.mark.parametrize(
    "env, words",
    [
        ({"OCL_ICD_VENDORS": "missing.so"}, "no OpenCL platform; install"),
        ({"POCL_DEVICES": "none"}, "no device on Portable Computing Language"),
        ({"PYOPENCL_CTX": "7:7"}, "names no OpenCL device; unset it, or set it to 0:0"),
        ({"PYOPENCL_BUILD_OPTIONS": "-Dpeak=+"}, r"run \(clBuildProgram failed: \w+, .*expected"),
    ],
    ids=["no-platform", "no-device", "wrong-choice", "no-build"],
)
def test_a_broken_driver_gets_one_sentence(pocl, driver, monkeypatch, capfd, env, words):
    if "PYOPENCL_CTX" not in env and len(driver.cl.get_platforms()) > 1:
        pytest.skip("another driver would step in")
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(gs.GraphscopeError, match=words) as raised:
        require_working_driver.__wrapped__()
    assert "\n" not in str(raised.value) and capfd.readouterr() == ("", "")


def test_a_pocl_that_is_too_old_is_not_advised_again():
    status = "clBuildProgram failed: BUILD_PROGRAM_FAILURE"
    log = f"{status} - {status}\n\nBuild on <Device>:\n\nerror: unknown target CPU 'generic'\nmore"
    text = trial._describe_error(RuntimeError(log))
    assert f"({status}, unknown target CPU 'generic')" in text
    assert "newer" in text and "pip install" not in text


def test_a_driver_that_aborts_is_reported_with_its_last_line(monkeypatch, tmp_path):
    (tmp_path / "pyopencl.py").write_text("import os; os.write(2, b'no linker'); os.abort()")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(gs.GraphscopeError, match=r"crashed in a trial run \(SIGABRT: no linker\)"):
        require_working_driver.__wrapped__()


def test_a_driver_that_hangs_is_given_up_on(monkeypatch, tmp_path):
    (tmp_path / "pyopencl.py").write_text("import time; time.sleep(600)")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(trial, "_MAX_SECONDS", 1)
    with pytest.raises(gs.GraphscopeError, match="did not answer within 1 s"):
        require_working_driver.__wrapped__()


def test_a_gpu_is_preferred_and_a_platform_without_devices_is_passed_over(monkeypatch):
    def platform(*types):
        return Mock(get_devices=lambda: [Mock(type=each) for each in types])

    monkeypatch.delenv("PYOPENCL_CTX", raising=False)
    platforms = [Mock(get_devices=Mock(side_effect=LookupError)), platform(2), platform(2, 4)]
    cl = Mock(Error=LookupError, device_type=Mock(GPU=4), get_platforms=lambda: platforms)
    assert choose_device(cl).type == 4
