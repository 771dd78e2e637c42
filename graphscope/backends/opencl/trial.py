"""A trial run of the OpenCL driver in a child process, where an abort or a hang is harmless."""

from __future__ import annotations

import json
import os
import re
import shutil
import sys
from functools import cache

import numpy as np

from graphscope.backends.opencl.driver import DRIVER_ADVICE, Driver
from graphscope.base.errors import GraphscopeError, brief_error
from graphscope.process.channel import connect_to_parent
from graphscope.process.child import run_child

_MAX_SECONDS = 60.0
_WORKS = "it works"
_OTHER_DEVICE = f"choose another device with PYOPENCL_CTX, or {DRIVER_ADVICE}"
_NO_LINKER = "PoCL needs the linker ld on PATH, so install binutils"
_NEWER_POCL = (
    "this PoCL is older than your CPU, so install a newer one, such as conda-forge's pocl, and set "
    "OCL_ICD_VENDORS to the path of its libpocl.so"
)


@cache
def require_working_driver() -> None:
    """Raise GraphscopeError unless the driver can build our kernels and run one."""
    env = os.environ | {
        "PYTHONPATH": os.pathsep.join(map(str, sys.path)),
        "POCL_KERNEL_CACHE": "0",  # a cached kernel needs no linker, but the next one would
    }
    code = f"from {__name__} import _run_trial; _run_trial()"
    verdict, status = run_child(code, seconds=_MAX_SECONDS, env=env)
    if status.timed_out_after:
        text = f"the OpenCL driver did not answer within {_MAX_SECONDS:g} s"
        raise GraphscopeError(f"{text}; {_OTHER_DEVICE}.")
    if verdict and json.loads(verdict) != _WORKS:
        raise GraphscopeError(json.loads(verdict))
    if not verdict or status.code:
        text = f"the OpenCL driver crashed in a trial run ({status.describe()})"
        raise GraphscopeError(f"{text}; {_OTHER_DEVICE if shutil.which('ld') else _NO_LINKER}.")


def _run_trial() -> None:
    """In the child, build the kernels, run one, and send back `_WORKS` or what went wrong."""
    parent = connect_to_parent()
    try:
        driver = Driver()
        driver.compile()
        x, y = driver.upload(np.arange(4, dtype=np.float32)), driver.allocate((4,))
        driver.launch("place", 4, y, x, 4, 4, 0)
        if driver.download(y).tolist() != [0, 1, 2, 3]:
            raise ValueError("a kernel gave wrong numbers")
        parent.put(_WORKS)
    except Exception as error:
        parent.put(str(error) if isinstance(error, GraphscopeError) else _describe_error(error))


def _describe_error(error: Exception) -> str:
    """The sentence for an exception that the driver raised, with advice."""
    # A failed build repeats its status, and only then gives the compiler's first error.
    build = re.match(r"(?s)(clBuildProgram failed: \w+).*?\berror: ([^\n]*)", str(error))
    cause = brief_error(", ".join(build.groups()) if build else error)
    advice = _NEWER_POCL if "unknown target CPU" in cause else _OTHER_DEVICE
    return f"the OpenCL driver failed in a trial run ({cause}); {advice}."
