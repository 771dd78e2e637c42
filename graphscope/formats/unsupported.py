"""Recognises model files and archives that we do not read, and says how to convert them."""

from __future__ import annotations

import re
from pathlib import Path

from graphscope.base.files import LFS_HINT, LFS_PREFIX

_TF2ONNX = "convert it with `python -m tf2onnx.convert {} --output model.onnx`"
_FROM_PYTORCH = "load the model in PyTorch and export it with torch.onnx.export"
_FROM_KERAS = 'load it in Keras and call model.export("model.onnx", format="onnx")'
_FROM_SOURCE = "give the model that it was made from, exported as ONNX"
_UNPACK = "unpack it and give the model inside"
_GRAPH_DEF = "a TensorFlow graph; " + _TF2ONNX.format("--graphdef FILE --inputs X:0 --outputs Y:0")
SAVED_MODEL_HINT = "a TensorFlow SavedModel; " + _TF2ONNX.format("--saved-model FOLDER")

# Each is matched at the start of the file. No file that we read begins in one of these ways.
_BY_SIGNATURE = (
    (re.escape(LFS_PREFIX), LFS_HINT),
    (
        rb"...\0ORTM",
        "an ONNX Runtime .ort file, which cannot be converted back; give the .onnx file that it "
        "was made from",
    ),
    (rb"...\0TFL3", "a TensorFlow Lite model; " + _TF2ONNX.format("--tflite FILE")),
    (rb"...\0ET\d\d", f"an ExecuTorch program; {_FROM_SOURCE}"),
    (
        rb"PK\x03\x04.{26}[^\0]*(/data/weights/|/archive_format|/models/|serialized_exported_program)",
        "a .pt2 archive that is cut short, or is from before torch 2.8; save it again with "
        "torch.export.save",
    ),
    (rb"PK\x03\x04.{26}[^\0]*/data\.pkl", f"a PyTorch zip archive; {_FROM_PYTORCH}"),
    (rb"PK\x03\x04.{26}[^\0]*\.npy", "a zip archive of arrays (.npz); give it with --inputs"),
    (rb"PK\x03\x04.{26}metadata\.json.*keras_version", f"a Keras zip archive; {_FROM_KERAS}"),
    (rb"PK\x03\x04", f"a zip archive; {_UNPACK}, or if it is PyTorch's, {_FROM_PYTORCH}"),
    (rb"\x93NUMPY", "an array (.npy), not a model; give it with --inputs"),
    (rb"\x1f\x8b", f"a gzip archive; {_UNPACK}"),
    (rb"BZh\d1AY&SY", f"a bzip2 archive; {_UNPACK}"),
    (rb"\xfd7zXZ\0", f"an xz archive; {_UNPACK}"),
    (rb"\x28\xb5\x2f\xfd", f"a Zstandard archive; {_UNPACK}"),
    (rb"7z\xbc\xaf", f"a 7-Zip archive; {_UNPACK}"),
    (rb"Rar!\x1a\x07", f"a RAR archive; {_UNPACK}"),
    (rb"[^\x08].{256}ustar(\x0000|  \0)", f"a tar archive; {_UNPACK}"),
    (rb"\x89HDF", f"an HDF5 file; if it is a Keras model, {_FROM_KERAS}"),
    (rb"\x80[\x02-\x05]", f"a Python pickle, which could run code; {_FROM_PYTORCH}"),
    (rb"....\0\0\0\0\{\"", f"a safetensors file, which has weights but no graph; {_FROM_PYTORCH}"),
    (rb"GGUF.\0\0\0", f"a GGUF file, which has weights but no graph; {_FROM_SOURCE}"),
    (rb"[fp]trt.?\0\0\0", f"a TensorRT engine; {_FROM_SOURCE}"),
    (rb"7767517\s", f"an ncnn model; {_FROM_SOURCE}"),
    (rb"(?i:\s*<(!doctype html|html))", "a web page, not a model"),
    (rb"\s*node\s*\{\s*name:[^\n]*\s*op:", _GRAPH_DEF),
    (rb"saved_model_schema_version:", SAVED_MODEL_HINT),
)
# Protobuf has no signature, so these are tried only on a file that is not ONNX.
_BY_CONTENT = (
    (rb"\x08\x01\x12.{1,5}\x0a", SAVED_MODEL_HINT),  # schema version 1, then a MetaGraphDef
    (rb"\x0a.{1,5}\x0a.{1,300}\x12(\x0bPlaceholder|\x05Const|\x04NoOp)", _GRAPH_DEF),
)
_BY_SUFFIX = {
    ".caffemodel": "holds only weights; give the .prototxt file that goes with it",
    ".bin": "holds only weights; give the .xml file that goes with it",
    ".mlmodel": f"is a Core ML model; {_FROM_SOURCE}",
    ".pdmodel": "is a PaddlePaddle model; convert it with paddle2onnx",
}
_HEAD_BYTES = 1024


def describe_by_signature(data: bytes) -> str | None:
    """Say what a file is and what to do with it, if its first bytes rule out our formats."""
    return _first_match(_BY_SIGNATURE, data)


def describe_unparsed(data: bytes, path: Path) -> str | None:
    """Say what a file probably is and what to do with it, once it has failed to parse as ONNX."""
    by_suffix = _BY_SUFFIX.get(path.suffix.lower())
    return f"this {by_suffix}" if by_suffix else _first_match(_BY_CONTENT, data)


def _first_match(formats: tuple[tuple[bytes, str], ...], data: bytes) -> str | None:
    """Return "this is ..." for the first of the formats whose pattern matches the file's start."""
    head = data[:_HEAD_BYTES]
    found = (what for pattern, what in formats if re.match(pattern, head, re.DOTALL))
    return next((f"this is {what}" for what in found), None)
