"""Trying the driver in a child process, where an abort or a hang can be put into words."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import tempfile
from functools import cache

import numpy as np

from graphscope.backends.opencl.driver import GET_A_DRIVER, Driver
from graphscope.base.errors import GraphscopeError, one_line

_MAX_SECONDS = 60.0
_VERDICT = "graphscope: "  # marks our line among whatever the driver prints
_WORKS = "it works"
_OTHER_DEVICE = f"choose another device with PYOPENCL_CTX, or {GET_A_DRIVER}"
_NEWER_POCL = (
    "this PoCL is older than your CPU, so install a newer one, such as conda-forge's pocl, and set "
    "OCL_ICD_VENDORS to the path of its libpocl.so"
)


@cache
def probe() -> None:
    """Raises GraphscopeError unless the driver builds our kernels and runs one."""
    with tempfile.TemporaryDirectory(prefix="graphscope-", ignore_cleanup_errors=True) as folder:
        env = os.environ | {
            "PYTHONPATH": os.pathsep.join(map(str, sys.path)),
            "POCL_KERNEL_CACHE": "0",  # a cached kernel needs no linker, but the next one would
            "TMPDIR": folder,  # pyopencl saves a source that fails to build
        }
        argv = [sys.executable, "-P", "-c", f"from {__name__} import _try; _try()"]
        try:
            child = subprocess.run(
                argv, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=_MAX_SECONDS
            )
        except subprocess.TimeoutExpired:
            raise GraphscopeError(
                f"the OpenCL driver did not answer within {_MAX_SECONDS:g} s; {_OTHER_DEVICE}."
            ) from None
    _, said, verdict = child.stdout.decode(errors="replace").rpartition(_VERDICT)
    verdict = verdict.partition("\n")[0].strip()
    if said and verdict != _WORKS:
        raise GraphscopeError(verdict)
    if not said or child.returncode:
        raise GraphscopeError(_crash(child.returncode, child.stderr.decode(errors="replace")))


def _crash(code: int, errors: str) -> str:
    cause = f"signal {-code}" if code < 0 else f"exit {code}"
    if last_words := errors.strip().rpartition("\n")[2]:
        cause += f", {one_line(last_words, 150)}"
    advice = _OTHER_DEVICE
    if sys.platform != "win32" and shutil.which("ld") is None:
        advice = "PoCL needs the linker ld on PATH, so install binutils"
    return f"the OpenCL driver crashed in a trial run ({cause}); {advice}."


def _try() -> None:
    """What the child does."""
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # an abort must leave no file behind
    verdict = _WORKS
    try:
        driver = Driver()
        driver.compile()
        x, y = driver.upload(np.arange(4, dtype=np.float32)), driver.allocate((4,))
        driver.launch("place", 4, y, x, 4, 4, 0)
        if driver.download(y).tolist() != [0, 1, 2, 3]:
            raise ValueError("a kernel gave wrong numbers")
    except GraphscopeError as error:
        verdict = str(error)
    except Exception as error:
        verdict = _failure(error)
    print(_VERDICT + verdict, flush=True)


def _failure(error: Exception) -> str:
    # A failed build repeats its status, and only then gives the compiler's first error.
    build = re.match(r"(?s)(clBuildProgram failed: \w+).*?\berror: ([^\n]*)", str(error))
    cause = one_line(", ".join(build.groups()) if build else error)
    advice = _NEWER_POCL if "unknown target CPU" in cause else _OTHER_DEVICE
    return f"the OpenCL driver failed in a trial run ({cause}); {advice}."
