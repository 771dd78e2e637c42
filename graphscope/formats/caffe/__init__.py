"""A Caffe .prototxt, with its .caffemodel, to a Graph."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from graphscope.base.errors import GraphscopeError, suggestion
from graphscope.formats.caffe import arithmetic, detection, inputs, layout, recurrent, weighted
from graphscope.formats.caffe.layer import Layer
from graphscope.formats.caffe.prototxt import Message, parse_prototxt
from graphscope.formats.caffe.weights import Weights, WrongWeights, weights_beside
from graphscope.formats.layered.net import Net, guessed_setting
from graphscope.formats.layered.weights_file import WeightsFile
from graphscope.ir.graph import Graph, Source
from graphscope.ir.records import Value
from graphscope.ir.types import Type


def _key(type_: str) -> str:
    """V1's INNER_PRODUCT is InnerProduct."""
    return type_.casefold().replace("_", "")


READERS = {
    _key(type_): reader
    for family in (arithmetic, detection, inputs, layout, recurrent, weighted)
    for type_, reader in family.READERS.items()
}
# Settings that change nothing at inference, as do all whose names end in `filler`.
_IDLE = frozenset(
    "engine force_nd_im2col moving_average_fraction stable_prod_grad debug_info "
    "save_output_param save_file visualize visualize_threshold".split()
)


def read_caffe(text: str, source: Source, weights: Path | None) -> Graph:
    path = source.files[0]
    message = parse_prototxt(text, str(path))
    beside = weights_beside(path)
    found = WeightsFile.find(path, beside, weights)

    def read(file: WeightsFile) -> Graph:
        files = (path, file.path) if file.path else (path,)
        return _Reader(message, replace(source, files=files), Weights(file)).read()

    if weights is not None or beside.stem == path.stem:
        return read(found)
    with contextlib.suppress(WrongWeights):  # its name does not say that it is this net's
        return read(found)
    return read(WeightsFile(path, None, absence=f"those in {beside.name} do not fit"))


class _Reader:
    def __init__(self, message: Message, source: Source, weights: Weights) -> None:
        self.message, self.weights = message, weights
        try:
            self.layers = [*message.children("layer"), *message.children("layers")]
            self.net = Net(source, "caffe", map(_name_of, self.layers))
            declared = inputs.header_inputs(self.net, message)
            state = message.child("state")
            self.level, self.stages = state.whole("level", 0), set(state.texts("stage"))
        except ValueError as error:
            raise GraphscopeError(f"{source.files[0]}: {error}.") from None
        self.blobs = {value.name: value for value in declared}  # the latest write of each
        self.unread: dict[str, None] = {}
        self.ignored: dict[str, str] = {}

    def read(self) -> Graph:
        if not self.layers:
            solver = "net" in self.message or "base_lr" in self.message
            what = "this is a solver; give the net that it names" if solver else "it has no layers"
            raise self.net.error(what)
        for message in self.layers:
            self.read_layer(message)
        self.weights.check_whole()
        for name in self.unread:
            self.net.output(name, self.blobs[name])
        for setting, layer in self.ignored.items():
            self.net.warn(f"layer {layer!r} has {setting}, which is unknown and is ignored")
        return self.net.finish()

    def read_layer(self, message: Message) -> None:
        name, type_ = _name_of(message), _word(message, "type")
        with self.net.layer(name, type_ or "no type", f"line {message.line}"):
            message.text("name", "")  # refuses a block
            if "layer" in message:
                raise ValueError("this is Caffe's V0 form; convert it with upgrade_net_proto_text")
            if not _takes_part(message, self.level, self.stages):
                return
            bottoms, tops = message.texts("bottom"), message.texts("top")
            values = [self.bottom(each) for each in bottoms]
            layer = Layer(self.net, message, name, values, tops, self.weights)
            reader = READERS.get(_key(message.text("type")))
            convert = partial(reader, layer) if reader else None
            results = self.net.lower(convert, partial(self.opaque, layer), tops)
        for bottom in bottoms:
            self.unread.pop(bottom, None)
        self.blobs |= zip(tops, results, strict=True)
        self.unread |= dict.fromkeys(tops if bottoms or reader is None else ())
        for block in (key for key in message.fields if key in message.asked and "_param" in key):
            p = message.child(block)
            for key in p.fields:
                if key not in p.asked and key not in _IDLE and not key.endswith("filler"):
                    self.ignored.setdefault(f"{block}.{key}", name)

    def bottom(self, name: str) -> Value:
        if name not in self.blobs:
            short = (blob for blob in self.blobs if len(blob) < 200)  # comparing is quadratic
            hint = suggestion(name, short).rstrip(".")
            raise ValueError(f"no layer before it writes its bottom {name!r}; {hint}")
        return self.blobs[name]

    def opaque(self, layer: Layer) -> list[Value]:
        """Its blobs follow its bottoms, and the fields of its `_param` blocks are attributes."""
        layer.message.asked.clear()
        blobs = [self.net.constant(tensor, "blob") for tensor in self.weights.all_of(layer.name)]
        attrs: dict[str, Any] = {}
        for key, values in layer.message.fields.items():
            for block in values if key.endswith("_param") else ():
                attrs |= _flattened(block) if isinstance(block, Message) else ()
        results = [Type("float32")] * len(layer.tops)
        return self.net.opaque([*layer.bottoms, *blobs], results, attrs)


def _word(layer: Message, field: str, place: int = -1) -> str:
    """For naming a layer in an error, so it never fails."""
    value = (layer.fields.get(field) or [""])[place]
    return value if isinstance(value, str) else ""


def _name_of(layer: Message) -> str:
    return _word(layer, "name") or _word(layer, "top", 0) or _word(layer, "type")


def _flattened(block: Message, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, values in block.fields.items():
        if words := [value for value in values if isinstance(value, str)]:
            yield prefix + key, guessed_setting(words)
        for value in (value for value in values if isinstance(value, Message)):
            yield from _flattened(value, f"{prefix}{key}_")


def _takes_part(layer: Message, level: int, stages: set[str]) -> bool:
    """In the TEST phase, at the level and in the stages that the net states."""

    def holds(rule: Message) -> bool:
        return (
            rule.choice("phase", "TRAIN TEST", "TEST") == "TEST"
            and rule.whole("min_level", level) <= level <= rule.whole("max_level", level)
            and stages.issuperset(rule.texts("stage"))
            and stages.isdisjoint(rule.texts("not_stage"))
        )

    included = not (rules := layer.children("include")) or any(map(holds, rules))
    return included and not any(map(holds, layer.children("exclude")))
