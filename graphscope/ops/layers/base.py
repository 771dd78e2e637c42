"""The base class and the registry of layer ops."""

from __future__ import annotations

import dataclasses
import inspect
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias, dataclass_transform

import numpy as np

from graphscope.base.errors import did_you_mean
from graphscope.base.wording import plural
from graphscope.ir.types import Array, Shape, Type, dtype_name, numpy_dtype, static_shape

Floats: TypeAlias = tuple[float, ...]
Ints: TypeAlias = tuple[int, ...]

# By a field's annotation: ONNX's name for the type, and how an error describes it.
ATTRIBUTE_TYPES = {
    "bool": ("INT", "0 or 1"),
    "int": ("INT", "a whole number"),
    "float": ("FLOAT", "a number"),
    "str": ("STRING", "a string"),
    "Ints": ("INTS", "a list of whole numbers"),
    "Floats": ("FLOATS", "a list of numbers"),
}
_ITEMS = {"INT": int, "FLOAT": int | float, "STRING": str}
LAYERS: dict[str, type[LayerOp]] = {}  # by op kind


class Operand(NamedTuple):
    """What inference knows of an operand. A size that is not an int is unknown."""

    shape: Shape | None
    data: Array | None = None  # if it is small and constant


@dataclass_transform(frozen_default=True, kw_only_default=True)
class LayerOp(ABC):
    """A Caffe or OpenVINO layer as an op: its attributes, its shape inference and its kernel.

    A subclass becomes a frozen dataclass, and is entered in LAYERS unless it is abstract. Its name
    is the op's kind, and its fields are the attributes. `__post_init__` and `infer_shapes` raise
    ValueError, with a clause that says what does not fit.
    """

    __dataclass_fields__: ClassVar[dict[str, dataclasses.Field[Any]]]

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True, kw_only=True)(cls)
        if not inspect.isabstract(cls):
            LAYERS[cls.__name__] = cls

    @abstractmethod
    def infer_shapes(self, *operands: Any, **named: Any) -> Sequence[Shape | None]:
        """The shape of each result, or None where it is unknown.

        An override has one Operand parameter for each operand, whose name shows in errors.
        """

    @abstractmethod
    def run(self, *operands: Any, **named: Any) -> Array | tuple[Array, ...]:
        """Compute the results from arrays of float32 or float64.

        The caller casts and reshapes them to the inferred types.
        """

    @classmethod
    def from_attributes(cls, attrs: Mapping[str, Any]) -> Self:
        """Make the layer from an op's attributes. Raises ValueError if they do not fit it."""
        fields = {field.name: field for field in dataclasses.fields(cls)}
        for name, value in attrs.items():
            if name not in fields:
                hint = did_you_mean(name, fields).rstrip(".")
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

    def infer_types(self, types: Sequence[Type], data: Mapping[int, Array]) -> list[Type]:
        """Infer the result types from the operands' types and constant `data`.

        The results have the first operand's float type, or else float32.
        """
        formals = inspect.signature(self.infer_shapes).parameters.values()
        required = [each.name for each in formals if each.default is each.empty]
        if not len(required) <= len(types) <= len(formals):
            count = plural(len(required), "operand")
            raise ValueError(f"it takes {count} ({', '.join(required)}), not {len(types)}")
        operands = (Operand(type_.shape, data.get(n)) for n, type_ in enumerate(types))
        dtype = types[0].dtype if "float" in str(types[0].dtype) else "float32"
        return [Type(dtype, shape) for shape in self.infer_shapes(*operands)]

    def __call__(self, operands: Sequence[Array]) -> list[Array]:
        """Run the layer on arrays of any dtype, and return results of the inferred types."""
        given = [Type(dtype_name(x), x.shape) for x in operands]
        types = self.infer_types(given, dict(enumerate(operands)))
        results = self.run(*map(self._to_compute_dtype, operands))
        results = results if isinstance(results, tuple) else (results,)
        return [
            np.asarray(y, numpy_dtype(str(dtype))).reshape(static_shape(shape) or y.shape)
            for y, (dtype, shape) in zip(results, types, strict=True)
        ]

    def _to_compute_dtype(self, x: Array) -> Array:
        """An operand as `run` takes it: in float32, unless it is float64."""
        return x if x.dtype == np.float64 else x.astype(np.float32, copy=False)
