"""Reads a Caffe .prototxt, with its .caffemodel, as a Graph."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from graphscope.base.errors import GraphscopeError, did_you_mean
from graphscope.formats.caffe import arithmetic, detection, inputs, layout, recurrent, weighted
from graphscope.formats.caffe.layer import CaffeLayer
from graphscope.formats.caffe.prototxt import Message, parse_prototxt
from graphscope.formats.caffe.weights import CaffeWeights, WrongWeights, default_weights_path
from graphscope.formats.layered.net import NetBuilder, guess_attribute
from graphscope.formats.layered.weights_file import WeightsFile
from graphscope.ir.graph import Graph, Source
from graphscope.ir.records import Value
from graphscope.ir.types import Type


def _type_key(type_: str) -> str:
    """Normalize a layer type for look-up, so that V1's INNER_PRODUCT matches InnerProduct."""
    return type_.casefold().replace("_", "")


CONVERTERS = {
    _type_key(type_): converter
    for family in (arithmetic, detection, inputs, layout, recurrent, weighted)
    for type_, converter in family.CONVERTERS.items()
}
# Settings that change nothing at inference, as do all whose names end in `filler`.
_NO_EFFECT = frozenset(
    "engine force_nd_im2col moving_average_fraction stable_prod_grad debug_info "
    "save_output_param save_file visualize visualize_threshold".split()
)


def read_caffe(text: str, source: Source, weights: Path | None) -> Graph:
    """Read a Caffe net from its prototxt text, with `weights` or the caffemodel beside it.

    A caffemodel that was found under another name is left out if it does not fit the net.
    """
    path = source.files[0]
    message = parse_prototxt(text, str(path))
    beside = default_weights_path(path)
    found = WeightsFile.find(path, beside, weights)

    def read(file: WeightsFile) -> Graph:
        files = (path, file.path) if file.path else (path,)
        return _CaffeReader(message, replace(source, files=files), CaffeWeights(file)).read()

    if weights is not None or beside.stem == path.stem:
        return read(found)
    with contextlib.suppress(WrongWeights):  # its name does not say that it is this net's
        return read(found)
    return read(WeightsFile(path, None, why_missing=f"those in {beside.name} do not fit"))


class _CaffeReader:
    """Converts the layers of a parsed prototxt in order, connecting them by blob name."""

    def __init__(self, message: Message, source: Source, weights: CaffeWeights) -> None:
        self.message, self.weights = message, weights
        try:
            self.layers = [*message.children("layer"), *message.children("layers")]
            self.net = NetBuilder(source, "caffe", map(_layer_name, self.layers))
            declared = inputs.add_header_inputs(self.net, message)
            state = message.child("state")
            self.level, self.stages = state.integer("level", 0), set(state.texts("stage"))
        except ValueError as error:
            raise GraphscopeError(f"{source.files[0]}: {error}.") from None
        self.blobs = {value.name: value for value in declared}  # the latest write of each
        self.unconsumed: dict[str, None] = {}
        self.unknown_fields: dict[str, str] = {}

    def read(self) -> Graph:
        """Convert every layer and return the graph. Blobs that nothing consumes are its outputs."""
        if not self.layers:
            solver = "net" in self.message or "base_lr" in self.message
            what = "this is a solver; give the net that it names" if solver else "it has no layers"
            raise self.net.error(what)
        for message in self.layers:
            self.read_layer(message)
        self.weights.check_complete()
        for name in self.unconsumed:
            self.net.output(name, self.blobs[name])
        for field, layer in self.unknown_fields.items():
            self.net.warn(f"layer {layer!r} has {field}, which is unknown and is ignored")
        return self.net.finish()

    def read_layer(self, message: Message) -> None:
        """Convert one layer, unless its rules exclude it, and note its unread fields."""
        name, type_ = _layer_name(message), _raw_field(message, "type")
        with self.net.in_layer(name, type_ or "no type", f"line {message.line}"):
            message.text("name", "")  # refuses a block
            if "layer" in message:
                raise ValueError("this is Caffe's V0 form; convert it with upgrade_net_proto_text")
            if not _is_included(message, self.level, self.stages):
                return
            bottoms, tops = message.texts("bottom"), message.texts("top")
            values = [self.resolve_bottom(each) for each in bottoms]
            layer = CaffeLayer(self.net, message, name, values, tops, self.weights)
            converter = CONVERTERS.get(_type_key(message.text("type")))
            convert = partial(converter, layer) if converter else None
            results = self.net.lower_layer(convert, partial(self.add_opaque, layer), tops)
        for bottom in bottoms:
            self.unconsumed.pop(bottom, None)
        self.blobs |= zip(tops, results, strict=True)
        self.unconsumed |= dict.fromkeys(tops if bottoms or converter is None else ())
        for block in (key for key in message.fields if key in message.accessed and "_param" in key):
            p = message.child(block)
            for key in p.fields:
                if key not in p.accessed and key not in _NO_EFFECT and not key.endswith("filler"):
                    self.unknown_fields.setdefault(f"{block}.{key}", name)

    def resolve_bottom(self, name: str) -> Value:
        """Return the value last written to the blob `name`, or raise ValueError."""
        if name not in self.blobs:
            short = (blob for blob in self.blobs if len(blob) < 200)  # comparing is quadratic
            hint = did_you_mean(name, short).rstrip(".")
            raise ValueError(f"no layer before it writes its bottom {name!r}; {hint}")
        return self.blobs[name]

    def add_opaque(self, layer: CaffeLayer) -> list[Value]:
        """Add a layer that cannot be converted as one opaque op, and return its results.

        Its blobs follow its bottoms, and the fields of its `_param` blocks are attributes.
        """
        layer.message.accessed.clear()
        blobs = [self.net.constant(tensor, "blob") for tensor in self.weights.all_blobs(layer.name)]
        attrs: dict[str, Any] = {}
        for key, values in layer.message.fields.items():
            for block in values if key.endswith("_param") else ():
                attrs |= _flatten_fields(block) if isinstance(block, Message) else ()
        results = [Type("float32")] * len(layer.tops)
        return self.net.opaque_op([*layer.bottoms, *blobs], results, attrs)


def _raw_field(layer: Message, field: str, place: int = -1) -> str:
    """Return one of a field's values if it is a string, or else "".

    It names layers in errors, so it never fails.
    """
    value = (layer.fields.get(field) or [""])[place]
    return value if isinstance(value, str) else ""


def _layer_name(layer: Message) -> str:
    """Return a layer's name, falling back on its first top and then on its type."""
    return _raw_field(layer, "name") or _raw_field(layer, "top", 0) or _raw_field(layer, "type")


def _flatten_fields(block: Message, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield a block's fields as attributes, naming nested ones `outer_inner`."""
    for key, values in block.fields.items():
        if words := [value for value in values if isinstance(value, str)]:
            yield prefix + key, guess_attribute(words)
        for value in (value for value in values if isinstance(value, Message)):
            yield from _flatten_fields(value, f"{prefix}{key}_")


def _is_included(layer: Message, level: int, stages: set[str]) -> bool:
    """Whether a layer's include and exclude rules keep it in the TEST phase.

    `level` and `stages` are those that the net's `state` gives.
    """

    def holds(rule: Message) -> bool:
        return (
            rule.choice("phase", "TRAIN TEST", "TEST") == "TEST"
            and rule.integer("min_level", level) <= level <= rule.integer("max_level", level)
            and stages.issuperset(rule.texts("stage"))
            and stages.isdisjoint(rule.texts("not_stage"))
        )

    included = not (rules := layer.children("include")) or any(map(holds, rules))
    return included and not any(map(holds, layer.children("exclude")))
