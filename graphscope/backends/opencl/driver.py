"""Everything that calls pyopencl: choosing a device, moving data and launching kernels."""

from __future__ import annotations

import math
import os
import threading
import warnings
from contextlib import suppress
from importlib import resources
from typing import Any, NamedTuple

import numpy as np

from graphscope.backends.built_in import install_advice
from graphscope.backends.opencl.limits import MAX_ELEMENTS, too_large
from graphscope.base.errors import GraphscopeError, brief_error
from graphscope.ir.types import Array

DRIVER_ADVICE = (
    "install your GPU's OpenCL driver, or PoCL for the CPU (pip install pocl-binary-distribution, "
    "or your system's PoCL package)"
)
_GROUP = 64  # work-items. One size for all launches, since PoCL compiles again for each.


class Buffer(NamedTuple):
    """A float32 tensor on the device, in C order. It is freed with its last view or mapping."""

    memory: Any
    shape: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Driver:
    """An open OpenCL device, with its queue and our compiled kernels.

    Opening one may abort the process, so `probe` tries it in a child first.
    """

    def __init__(self) -> None:
        with install_advice("opencl", "pyopencl", "2025.1"):
            import pyopencl as cl
        self.cl: Any = cl
        self.device = choose_device(cl)
        self.context = cl.Context([self.device])
        self.queue = cl.CommandQueue(self.context)
        self._lock = threading.Lock()  # a kernel holds one set of arguments
        self._running: Any = None
        self._kernels: dict[str, tuple[Any, int]] = {}

    def compile(self) -> None:
        """Compile kernels.cl, and choose each kernel's work-group size."""
        source = resources.files(__package__).joinpath("kernels.cl").read_text("utf-8")
        with warnings.catch_warnings(action="ignore", category=self.cl.CompilerWarning):
            program = self.cl.Program(self.context, source).build(["-cl-std=CL1.2", "-w"])
        limit = self.cl.kernel_work_group_info.WORK_GROUP_SIZE
        for kernel in program.all_kernels():
            largest = kernel.get_work_group_info(limit, self.device)
            group = min(_GROUP, largest, self.device.max_work_item_sizes[0])
            self._kernels[kernel.function_name] = kernel, group

    def allocate(self, shape: tuple[int, ...], mappable: bool = False) -> Buffer:
        """Allocate an uninitialised buffer on the device.

        `mappable` asks for memory that the host can reach, or mapping it would copy.
        """
        size, flags = math.prod(shape), self.cl.mem_flags
        if size > MAX_ELEMENTS:
            raise ValueError(f"opencl {too_large(size)}")
        if 4 * size > (most := self.device.max_mem_alloc_size):
            raise ValueError(f"the device allocates at most {most:,} bytes, not {4 * size:,}")
        wanted = flags.READ_WRITE | (flags.ALLOC_HOST_PTR if mappable else 0)
        return Buffer(self.cl.Buffer(self.context, wanted, 4 * max(1, size)), shape)  # never 0

    def upload(self, data: Array) -> Buffer:
        """Copy an array to a new buffer on the device."""
        buffer = self.allocate(np.shape(data))
        if buffer.size:
            self.cl.enqueue_copy(self.queue, buffer.memory, np.ascontiguousarray(data, np.float32))
        return buffer

    def download(self, buffer: Buffer) -> Array:
        """Copy a buffer to a new array on the host."""
        data = np.empty(buffer.shape, np.float32)
        if data.size:
            self.cl.enqueue_copy(self.queue, data, buffer.memory)
        return data

    def map(self, buffer: Buffer) -> Array:
        """Map a buffer into the host's memory as a read-only array.

        The array's base keeps the buffer alive, and unmaps it when the last view is gone.
        """
        if not buffer.size:
            return self.download(buffer)
        data: Array = self.cl.enqueue_map_buffer(
            self.queue, buffer.memory, self.cl.map_flags.READ, 0, (buffer.size,), np.float32
        )[0]
        data.flags.writeable = False
        return data.reshape(buffer.shape)

    def launch(self, name: str, items: int, *arguments: Any) -> None:
        """Queue a kernel on `items` work-items.

        Every kernel is given `items` first, since the last group is filled up with idle ones.
        """
        if not items:
            return
        kernel, group = self._kernels[name]
        with self._lock:
            for index, argument in enumerate((items, *arguments)):
                kernel.set_arg(index, _kernel_argument(argument))
            total = -(-items // group) * group
            launched = self.cl.enqueue_nd_range_kernel(self.queue, kernel, (total,), (group,))
            earlier, self._running = self._running, launched
        if earlier is not None:  # queued kernels keep their buffers, so stay just one ahead
            earlier.wait()


def _kernel_argument(argument: Any) -> Any:
    """Convert an argument for a kernel. A list is a vector of ints, and None a null pointer."""
    if isinstance(argument, Buffer):
        return argument.memory
    if isinstance(argument, float):
        return np.float32(argument)
    return None if argument is None else np.array(argument, np.int32).tobytes()


def choose_device(cl: Any) -> Any:
    """Return the device that PYOPENCL_CTX names, or else the first GPU, or else the first."""
    platforms = []
    devices: dict[str, Any] = {}
    with suppress(cl.Error):  # which is how OpenCL says that there are none
        platforms = cl.get_platforms()
    if not platforms:
        raise GraphscopeError(f"the opencl backend found no OpenCL platform; {DRIVER_ADVICE}.")
    for p, platform in enumerate(platforms):
        with suppress(cl.Error):
            devices |= {f"{p}:{d}": device for d, device in enumerate(platform.get_devices())}
    if not devices:
        names = brief_error(", ".join(platform.name for platform in platforms))
        raise GraphscopeError(
            f"the opencl backend found no device on {names}; check that you may use the device "
            f"and write to the driver's cache folder, or {DRIVER_ADVICE}."
        )
    if wanted := os.environ.get("PYOPENCL_CTX"):
        try:
            return cl.choose_devices(interactive=False, answers=wanted.split(":"))[0]
        except (RuntimeError, cl.Error):
            choices = " or ".join(f"{key} ({each.name.strip()})" for key, each in devices.items())
            raise GraphscopeError(
                f"PYOPENCL_CTX={wanted!r} names no OpenCL device; unset it, or set it to {choices}."
            ) from None
    return min(devices.values(), key=lambda device: not device.type & cl.device_type.GPU)
