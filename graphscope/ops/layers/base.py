"""How a layer is declared: a dataclass of its attributes, with its shapes and its kernel."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np

from graphscope.base.errors import suggestion
from graphscope.ir.types import Array, Shape, Type, dtype_name, numpy_dtype, plural, static_shape

Floats: TypeAlias = tuple[float, ...]
Ints: TypeAlias = tuple[int, ...]

# By a field's annotation: ONNX's name for the type, and ours.
ATTRIBUTE_TYPES = {
    "bool": ("INT", "0 or 1"),
    "int": ("INT", "a whole number"),
    "float": ("FLOAT", "a number"),
    "str": ("STRING", "a string"),
    "Ints": ("INTS", "a list of whole numbers"),
    "Floats": ("FLOATS", "a list of numbers"),
}
_ITEMS = {"INT": int, "FLOAT": int | float, "STRING": str}


class Operand(NamedTuple):
    """What inference knows of an operand. A size that is not an int is unknown."""

    shape: Shape | None
    data: Array | None = None  # if it is small and constant


class Layer:
    """A subclass is a frozen dataclass. Its name is the op's kind, and its fields the attributes.

    `shapes` takes an Operand for each operand, and gives a list with a Shape or None for each
    result. `run` takes arrays of float32 or float64, and gives one or a tuple, which are
    then cast and reshaped as `shapes` says. `shapes` and `__post_init__` raise ValueError, with a
    clause that says what does not fit.
    """

    __dataclass_fields__: ClassVar[dict[str, dataclasses.Field[Any]]]
    shapes: Callable[..., Sequence[Shape | None]]
    run: Callable[..., Array | tuple[Array, ...]]

    @classmethod
    def of(cls, attrs: Mapping[str, Any]) -> Self:
        fields = {field.name: field for field in dataclasses.fields(cls)}
        for name, value in attrs.items():
            if name not in fields:
                hint = suggestion(name, fields).rstrip(".")
                raise ValueError(f"{cls.__name__} has no attribute {name!r}; {hint}")
            code, wanted = ATTRIBUTE_TYPES[str(fields[name].type)]
            items = value if isinstance(value, tuple) else (value,)
            if (items is value) != code.endswith("S") or not all(
                isinstance(item, _ITEMS[code.removesuffix("S")]) for item in items
            ):
                raise ValueError(f"{name} must be {wanted}, not {value!r}")
        for name, field in fields.items():
            if name not in attrs and field.default is dataclasses.MISSING:
                raise ValueError(f"{cls.__name__} needs the attribute {name}")
        return cls(**attrs)

    def types(self, types: Sequence[Type], data: Mapping[int, Array]) -> list[Type]:
        """The results have the first operand's float type, or else float32."""
        formals = inspect.signature(self.shapes).parameters.values()
        required = [each.name for each in formals if each.default is each.empty]
        if not len(required) <= len(types) <= len(formals):
            count = plural(len(required), "operand")
            raise ValueError(f"it takes {count} ({', '.join(required)}), not {len(types)}")
        operands = (Operand(type_.shape, data.get(n)) for n, type_ in enumerate(types))
        dtype = types[0].dtype if "float" in str(types[0].dtype) else "float32"
        return [Type(dtype, shape) for shape in self.shapes(*operands)]

    def __call__(self, operands: Sequence[Array]) -> list[Array]:
        given = [Type(dtype_name(x), x.shape) for x in operands]
        types = self.types(given, dict(enumerate(operands)))
        results = self.run(*map(self._widened, operands))
        return [
            np.asarray(y, numpy_dtype(str(dtype))).reshape(static_shape(shape) or y.shape)
            for y, (dtype, shape) in zip(
                results if isinstance(results, tuple) else [results], types, strict=True
            )
        ]

    def _widened(self, x: Array) -> Array:
        return x if x.dtype == np.float64 else x.astype(np.float32, copy=False)
