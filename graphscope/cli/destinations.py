"""What `-o` asks for: stdout, or a file in the format that its suffix names."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from graphscope.base.errors import GraphscopeError
from graphscope.base.files import refuse_overwrite
from graphscope.cli.notes import note

STDOUT = Path("-")
_SUFFIXES = {
    "dot": "dot gv",
    "svg": "svg",
    "png": "png",
    "text": "txt",
    "json": "json",
    "onnx": "onnx onnxtxt onnxtext onnxjson textproto txtpb pbtxt pb",
    "npy": "npy",
    "npz": "npz",
    "trace": "gstrace",
    # Formats that people ask for, and that no verb writes.
    "": "bmp caffemodel csv eps gif gz h5 htm html jpeg jpg md ort pdf pkl prototxt ps pt pth "
    "safetensors svgz tar tflite tgz tif tiff tsv webp xlsx xml yaml yml zip",
}
_FORMAT_OF = {f".{suffix}": name for name, each in _SUFFIXES.items() for suffix in each.split()}
# Suffixes that suit a format, though they do not choose it.
_ALSO_SUITS = {
    "dot": (".txt",),
    "json": (".txt",),
    "text": (".md",),
    "onnx": (".json", ".prototxt"),
    "trace": (".gz", ".json", ".txt"),
}


def parse_destination(text: str | Path) -> Path:
    """Parse `-o`. `./-` is a file, though as a Path it would equal STDOUT."""
    return Path(os.path.abspath(text)) if Path(text) == STDOUT and str(text) != "-" else Path(text)


def require_file(output: Path | None, reason: str) -> None:
    """Refuse `-` where what is written cannot go to stdout."""
    if output == STDOUT:
        raise GraphscopeError(f"{reason}, so it cannot write to stdout.")


def chosen_format(flags: Mapping[str, bool], output: Path | None) -> str:
    """The one format that a flag asks for; or else the one that the suffix names; or else text."""
    chosen = [name for name, given in flags.items() if given]
    if len(chosen) > 1:
        raise GraphscopeError(f"choose one format, not {' and '.join(f'--{c}' for c in chosen)}.")
    if not chosen:
        return format_by_suffix(output, [*flags, "text"]) or "text"
    if output is not None and not suits(output, chosen[0]):
        note(f"warning: {output} is written as --{chosen[0]} asks, and not as its name says.")
    return chosen[0]


def format_by_suffix(output: Path | None, formats: Collection[str]) -> str | None:
    """The format that a file's name asks for, or None if it has no known suffix.

    A format that is not among a verb's `formats` is refused.
    """
    asked = _FORMAT_OF.get(output.suffix.lower()) if output else None
    if output is not None and asked is not None and asked not in formats:
        offered = ", ".join(dict.fromkeys(f".{_SUFFIXES[name].split()[0]}" for name in formats))
        raise GraphscopeError(f"{output}: this verb writes no {output.suffix}; choose {offered}.")
    return asked


def suits(output: Path, file_format: str) -> bool:
    """Whether a file of this name may be expected to hold this format."""
    suffix = output.suffix.lower()
    named = _FORMAT_OF.get(suffix, file_format)
    return named == file_format or suffix in _ALSO_SUITS.get(file_format, ())


def require_model_file(path: Path, sources: Sequence[Path]) -> None:
    """Raise unless --fix can write a model here, without overwriting any of `sources`."""
    require_file(path, "--fix writes a model, perhaps with a data file")
    if not suits(path, "onnx"):
        raise GraphscopeError(f"{path}: --fix writes ONNX, so name it .onnx.")
    if not os.path.isdir(path.parent):
        raise GraphscopeError(f"{path}: cannot write it, as there is no folder {path.parent}.")
    refuse_overwrite(path, sources)
