"""The child process in which an external compiler runs, so that its crash is only a result."""

from __future__ import annotations

import os
import re
from typing import Any

from graphscope.backends.onnxruntime import error_text
from graphscope.external.adapters.base import CannotStep, CompilerAdapter, PassFailed, Unavailable
from graphscope.process.channel import Channel, connect_to_parent

# Places in the compiler's own source, with which its messages begin.
_SOURCE_LOCATIONS = re.compile(
    r"OpenCV\([\d.]+\) \S+ error: (\(-2:Unspecified error\))?|in function '\w+'|^> "
    r"|Exception from \S+|(?<=') failed at \S+",
    re.MULTILINE,
)


def serve_adapter(adapter: CompilerAdapter) -> None:
    """Start the adapter, and then call whichever of its methods the parent asks for, for ever."""
    parent = connect_to_parent()
    adapter.options, adapter.timeout = parent.get()
    adapter.announce = lambda name: parent.put(("in", name))
    started = _call(adapter, parent, "start")
    if adapter.options and started[0] == "ok":
        status, value = _call(adapter, parent, "check_options")
        if status != "ok":
            cause = (
                value if status == "unavailable" else f"it does not take that --option ({value[1]})"
            )
            started = "unavailable", cause
    parent.put(started)
    while True:
        parent.put(_call(adapter, parent, *parent.get()))


def _call(adapter: CompilerAdapter, parent: Channel, method: str, *args: Any) -> tuple[str, Any]:
    """Call an adapter's method, and return a status and a value. Events are sent as they come."""
    try:
        if method != "events":
            return "ok", getattr(adapter, method)(*args)
        model, folder = args
        os.mkdir(folder)
        for event in adapter.events(model, folder):
            parent.put(("ok", (type(event).__name__, *event)))
        return "ok", None
    except PassFailed as failure:
        return "failed", failure.args
    except Unavailable as cause:
        return "unavailable", str(cause)
    except CannotStep as cause:
        return "cannot", str(cause)
    except Exception as error:
        missing = method == "start" and isinstance(error.__context__ or error, ModuleNotFoundError)
        text = error_text(Exception(_SOURCE_LOCATIONS.sub("", str(error))))
        return "missing" if missing else "failed", ("", text)
