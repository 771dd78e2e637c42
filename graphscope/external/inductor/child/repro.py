"""Writes one of Dynamo's graphs and its arguments as a test that needs only torch."""

from __future__ import annotations

import inspect
import io
import re
import textwrap
from collections.abc import Iterator, Mapping
from string import Template
from types import ModuleType
from typing import Any

import torch

from graphscope.external.inductor.child.calls import GRADIENT_OF
from graphscope.external.inductor.child.judge import Judge, Wrong, relative_floor

_MAX_INLINE = 2000  # elements; more go into inputs.pt
_SCRIPT = Template('''\
"""Fails for as long as the fault in report.md is there. Run it with pytest or python."""

$imports
$definitions
OPTIONS = $options


$function


def make_inputs():
$inputs


def results(function):
    inputs = make_inputs()
    with $modes:
        outputs = list(function(*inputs))
$gradients    return [*outputs, *inputs]


def test_torch_compile_gives_what_eager_gives():
    compiled = torch.compile(model, options=OPTIONS, fullgraph=True)
    for actual, expected in zip(results(compiled), results(model)):
        rtol, atol = ($rtol, $atol) if expected.is_floating_point() else (0, 0)
        torch.testing.assert_close(actual, expected, rtol=rtol, atol=atol, equal_nan=True)


if __name__ == "__main__":
    test_torch_compile_gives_what_eager_gives()
''')
_IMPORTS = {  # by a pattern for their use in the text of a graph or of its inputs
    r"\bmath[._]": "import math",
    r"\b(inf|nan)\b": "from math import inf, nan",
    r"\bPath\(": "from pathlib import Path",
    "": "import torch",
    r"(?<!\.)\bdevice\(": "from torch import device",
}
_GRADIENTS = """\
    ends = [each for each in outputs if each.requires_grad]
    torch.manual_seed(0)
    cotangents = [((torch.randint(16, each.shape) - 7.5) / 4).to(each) for each in ends]
    wanted = [each for each in inputs if each.requires_grad]
    outputs += torch.autograd.grad(ends, wanted, cotangents, materialize_grads=True)
"""


def write_repro(judge: Judge, wrong: Wrong, settings: Mapping[str, Any]) -> dict[str, bytes]:
    """Return the files of the test, by name."""
    call, files = judge.call, {}
    if sum(each.numel() for each in call.arguments) <= _MAX_INLINE:
        lines = [
            f"{name} = {_literal(each)}"
            for name, each in zip(judge.labels, call.arguments, strict=True)
        ]
        inputs = "\n".join([*lines, f"return [{', '.join(judge.labels)}]"])
    else:
        torch.save(call.arguments, buffer := io.BytesIO())
        files["inputs.pt"] = buffer.getvalue()
        inputs = 'return torch.load(Path(__file__).with_name("inputs.pt"), weights_only=True)'
    modes = [f"torch.set_grad_enabled({call.has_grad})"]
    modes += [f'torch.autocast("{kind}", {dtype})' for kind, dtype in call.autocast.items()]
    options = {name: text for name, value in settings.items() if (text := _option(value))}
    functions = dict.fromkeys(
        settings[name] for name in options if inspect.isfunction(settings[name])
    )
    floor = relative_floor(getattr(judge.eager.get(wrong.result), "dtype", torch.float32)) or 1e-3
    function = _function(judge.source)
    script = _SCRIPT.substitute(
        imports="\n".join(
            line for use, line in _IMPORTS.items() if re.search(use, function + inputs)
        ),
        definitions="".join(line for each in functions for line in _definition(each)),
        options="{" + ", ".join(f'"{name}": {text}' for name, text in options.items()) + "}",
        function=function,
        inputs=textwrap.indent(inputs, "    "),
        modes=", ".join(modes),
        gradients=_GRADIENTS * any(name.startswith(GRADIENT_OF) for name in judge.eager),
        rtol=f"{floor:.2g}",
        atol=f"{max(4 * wrong.rounding, min(wrong.max_error or 0, 1) / 100):.2g}",
    )
    return files | {"test_repro.py": script.encode()}


def _function(module: Any) -> str:
    """A graph as the source of a function called `model`."""
    code = re.sub(r"(?m);  [\w =]+ = None$", "", module.code.strip())  # it frees each value
    code = re.sub(r"\bmath_(?=\w+\()", "math.", code)
    return re.sub(r"def forward\(self,? ?", "def model(", code)


def _literal(tensor: Any) -> str:
    """An expression for a tensor, with its strides."""
    numbers = repr(tensor.tolist())
    if tensor.dtype != torch.float64:  # nine digits tell any two float32s apart
        numbers = re.sub(r"\d+\.\d{9,}(e[-+]\d+)?", lambda found: f"{float(found[0]):.9g}", numbers)
    data = textwrap.fill(numbers, 88, initial_indent="    ", subsequent_indent="    ")
    layout = f'{tuple(tensor.shape)}, {tensor.stride()}, device="{tensor.device}"'
    made = f"torch.empty_strided({layout}, dtype={tensor.dtype})"
    text = f"torch.tensor(\n{data},\n    dtype={tensor.dtype},\n)"
    if 0 not in tensor.stride() and not (tensor.is_contiguous() and tensor.device.type == "cpu"):
        text = f"{made}.copy_({text})"
    return text + ".requires_grad_()" * bool(tensor.requires_grad)


def _option(value: Any) -> str | None:
    """A setting as source text, if it is plain data or a named function."""
    if inspect.isfunction(value) and value.__name__.isidentifier():
        return value.__name__
    return repr(value) if isinstance(value, bool | int | float | str) else None


def _definition(function: Any) -> Iterator[str]:
    """The source of a custom pass, after lines for the modules that it uses."""
    for name, value in inspect.getclosurevars(function).globals.items():
        if isinstance(value, torch._ops._OpNamespace):
            yield f"\n{name} = torch.ops.{value.name}\n"
        elif isinstance(value, ModuleType) and name != "torch":
            yield f"import {value.__name__} as {name}\n"
    yield f"\n\n{textwrap.dedent(inspect.getsource(function))}\n"
