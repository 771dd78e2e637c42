"""The `opencl` backend: our own kernels, on a GPU or any other OpenCL device."""

from graphscope.backends.device import Device
from graphscope.backends.opencl.limits import HOST_KINDS, KINDS, check
from graphscope.backends.opencl.runner import build
from graphscope.backends.opencl.trial import require_working_driver

__all__ = ["OPENCL", "require_working_driver"]

OPENCL = Device(
    name="opencl",
    description="Our own kernels on an OpenCL device, in float32. It needs the pyopencl package.",
    list_kinds=lambda: KINDS | HOST_KINDS,
    host_kinds=HOST_KINDS,
    check=check,
    build=build,
    require=require_working_driver,
)
