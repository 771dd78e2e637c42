"""Changing the shapes, the backends and the inputs of a session."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Iterator

from graphscope.backends import builtin_backends
from graphscope.base.errors import GraphscopeError
from graphscope.request.shape_specs import parse_shapes
from graphscope.session.questions import Reply
from graphscope_tui.actions.recompile import Recompiler
from graphscope_tui.dialogs.page import PageDialog
from graphscope_tui.dialogs.picker import Picker, PickerItem
from graphscope_tui.ui import UI

_USUAL_SIZE = 128  # offered for a dynamic dimension until a number is typed


def choose_shapes(ui: UI, recompiler: Recompiler) -> None:
    """Ask for a size as --shape takes it, and compile again with it."""
    request, names = ui.session.request, list(ui.cursor.binding.sizes)
    if request.is_script:
        return ui.show_status("The script sets the shapes; R runs it again.")
    if request.is_trace:
        return ui.show_status("This is compiled already; open its model to change shapes.")

    def apply(spec: str) -> None:
        shapes = parse_shapes(spec.split(), lambda: ui.cursor.trace.first)
        merged = request.options.input_shapes() | shapes if spec else None
        recompiler.record(
            request.with_options(shapes=merged), "The shapes are changed; u goes back."
        )

    def items(text: str) -> Iterator[PickerItem]:
        text = text.strip()
        size = text if text.isdigit() else _USUAL_SIZE
        for name in reversed(names):  # a batch comes first, and is the least likely
            if text.isdigit() or text.casefold() in name.casefold():
                yield PickerItem(
                    f"{name}={size}", "a dynamic dimension", _guarded(ui, apply, f"{name}={size}")
                )
        if text and not text.isdigit():
            yield PickerItem(text, "as --shape takes it", _guarded(ui, apply, text))
        elif request.options.shapes and not text:
            yield PickerItem("as the model declares them", "", _guarded(ui, apply, ""))

    Picker(ui, "Shapes", items, "a size, NAME=128 or INPUT=1x3x300x300").open()


def choose_backends(ui: UI, recompiler: Recompiler) -> None:
    """Ask for backends or profile files, in priority order, and compile again with them."""
    request = ui.session.request
    if not request.uses_our_compiler:
        return ui.show_status(
            "Choosing backends needs graphscope's own compiler, and the source model."
        )

    def apply(text: str) -> None:
        recompiler.record(
            request.with_options(backends=tuple(_words(text))),
            "The backends are changed; u goes back.",
        )

    def items(text: str) -> Iterator[PickerItem]:
        found = [each for each in builtin_backends() if text.strip() in each.name]
        yield from (
            PickerItem(each.name, each.description, _guarded(ui, apply, each.name))
            for each in found
        )
        if not found:
            yield PickerItem(text, "names or .toml files, in order", _guarded(ui, apply, text))

    Picker(ui, "Backends", items, "names or profile files, in priority order").open()


def choose_inputs(ui: UI, on_change: Callable[[], object]) -> None:
    """Ask for input files as --inputs takes them, on which to run the model from now on."""

    def apply(text: str) -> None:
        ui.session.set_inputs(_words(text))
        on_change()

    def items(text: str) -> Iterator[PickerItem]:
        nearby = sorted(
            name for name in os.listdir() if name.endswith((".npz", ".npy")) and text in name
        )
        yield from (
            PickerItem(name, "in this folder", _guarded(ui, apply, shlex.quote(name)))
            for name in nearby
        )
        yield PickerItem(
            text or "seeded inputs", "as --inputs takes it" * bool(text), _guarded(ui, apply, text)
        )

    Picker(ui, "Inputs", items, "an .npz, .npy, JSON or image file, or NAME=FILE").open()


def _words(text: str) -> list[str]:
    """Split typed text as a shell would."""
    try:
        return [os.path.expanduser(word) for word in shlex.split(text)]
    except ValueError:
        raise GraphscopeError(f"a quote is not closed in {text!r}.") from None


def _guarded(ui: UI, apply: Callable[[str], None], text: str) -> Callable[[], None]:
    """Make an action that applies typed text, and shows what is wrong with it if anything is."""

    def act() -> None:
        try:
            apply(text)
        except GraphscopeError as error:
            PageDialog(ui, "Nothing was changed").open_with(Reply(error=str(error)))

    return act
