"""Picking an op, a module, a pass or a rule by name: to go to it, or to set a breakpoint on it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice

from graphscope.base.errors import GraphscopeError
from graphscope.base.wording import plural
from graphscope.ir.names import short_kind
from graphscope.modules.tree import Module
from graphscope.session.breakpoints import Target, find_targets, next_number, steps_of, target_of
from graphscope.session.places import Place, find_islands, find_lines, find_modules, find_tensors
from graphscope.text.spans import Span
from graphscope_tui.dialogs.picker import Picker, PickerItem
from graphscope_tui.ui import UI

_MODULES_FIRST = 8


class Finder:
    """The search dialog, and the last search, which `n` and `N` repeat."""

    def __init__(self, ui: UI) -> None:
        self._ui = ui
        self._last: tuple[str, Target] | None = None  # what was typed, and the match visited

    def open_picker(self) -> None:
        """Open the dialog that finds anything by its name, or a step by its number."""
        ui = self._ui

        def items(text: str) -> Iterator[PickerItem]:
            with suppress(GraphscopeError):
                if text.strip().isdigit() or ":" in text:
                    step = ui.cursor.trace.position(text.strip())
                    yield PickerItem(text, f"go to step {step:,}", partial(ui.cursor.go, step))
            frame, targets = ui.cursor.frame, find_targets(ui.cursor.index, text)
            yield from map(
                self._place_item, chain(find_islands(frame, text), find_lines(frame, text))
            )
            modules, is_first_op = find_modules(frame, text), True
            for target in targets:
                if target.kind == "op" and target.name != text and is_first_op:  # modules go first
                    yield from map(self._place_item, islice(modules, _MODULES_FIRST))
                    is_first_op = False
                yield _target_item(ui, target, partial(self._visit, text, target))
            yield from map(self._place_item, chain(modules, find_tensors(frame, text)))

        prompt = "an op, module, tensor, island, source line, pass, rule or step"
        Picker(ui, "Find", items, prompt).open()

    def _place_item(self, place: Place) -> PickerItem:
        """A picker's row that shows a module, or the op of a line, an island or a tensor."""
        cursor = self._ui.cursor

        def show() -> None:
            if place.kind == "island":
                cursor.view = "islands"
            if isinstance(place.subject, Module):
                cursor.show(place.subject)
                cursor.enter()
            else:
                (cursor.select if place.kind == "island" else cursor.show)(place.subject)

        return PickerItem(place.name, place.note, show)

    def repeat(self, direction: int) -> None:
        """Go to the next (1) or previous (-1) match of the last search, wrapping around."""
        if self._last is None:
            return self.open_picker()
        text, target = self._last
        if target.kind in ("rule", "refusal"):
            return self._visit(text, target, direction)
        matches = [
            each for each in find_targets(self._ui.cursor.index, text) if each.kind == target.kind
        ]
        if not matches:
            return self._ui.show_status(f"Nothing matches {text!r} any more.")
        n = (matches.index(target) + direction) % len(matches) if target in matches else 0
        self._visit(text, matches[n])
        self._ui.show_status(f"{matches[n]}: {n + 1:,} of {len(matches):,} for {text!r}")

    def _visit(self, text: str, target: Target, direction: int = 1) -> None:
        """Select a matching op, or go to the next step of a matching pass, rule or refusal."""
        ui, cursor, self._last = self._ui, self._ui.cursor, (text, target)
        if target.kind == "op":
            cursor.reveal(target.key)
            if cursor.selection and (name := cursor.selection[1].name) != target.name:
                ui.show_status(f"At this step, {name} stands for {target.name}.")
            return
        steps = steps_of(cursor.index, target)
        if not steps:
            return ui.show_status(f"The {target} has no steps here; W explains a missed rule.")
        step = next_number(steps, cursor.position, direction) or steps[0 if direction > 0 else -1]
        cursor.go(step)
        if target.kind != "pass":
            ui.show_status(f"{target}: {steps.index(step) + 1:,} of {len(steps):,}; n is the next")


def break_here(ui: UI) -> None:
    """Toggle a breakpoint on the inspected op, or else on this step's rule, refusal or pass."""
    cursor = ui.cursor
    if op := cursor.inspected:
        _toggle_breakpoint(ui, Target("op", op.name, op.id))
    elif cursor.step is not None:
        _toggle_breakpoint(ui, target_of(cursor.index, cursor.step))
    else:
        list_breakpoints(ui)


def list_breakpoints(ui: UI) -> None:
    """Open a dialog that lists the breakpoints that are set, and then those that could be."""

    def items(text: str) -> Iterator[PickerItem]:
        cursor = ui.cursor
        enabled = [each for each in cursor.breakpoints.targets if text in each.name]
        first = list(enabled)
        if not text and (step := cursor.step) and (run := cursor.current_pass):
            first += [target_of(cursor.index, step), Target("pass", run.name)]
            first += [Target("refusal", step.reason.code)] if step.reason else []
        others = (each for each in find_targets(cursor.index, text) if each not in first)
        for target in chain(dict.fromkeys(first), others):
            item = _target_item(ui, target, partial(_toggle_breakpoint, ui, target))
            yield item._replace(lead=Span("● ", "bad") if target in enabled else Span("  "))

    Picker(ui, "Set or clear a breakpoint", items, "a pass, rule, refusal or op").open()


def _toggle_breakpoint(ui: UI, target: Target) -> None:
    """Set or clear a breakpoint, and confirm it in the footer."""
    if ui.cursor.breakpoints.toggle(target):
        count = plural(len(steps_of(ui.cursor.index, target)), "step")
        ui.show_status(f"Breakpoint on {target} ({count}); c and C go to it.")
    else:
        ui.show_status(f"Cleared the breakpoint on {target}.")


def _target_item(ui: UI, target: Target, on_pick: Callable[[], None]) -> PickerItem:
    """A picker's row for a target, noting an op's kind or else the number of steps."""
    index = ui.cursor.index
    if target.kind == "op":
        note = short_kind(index.trace.known_ops[target.key].kind)
    elif target.kind == "pass":
        note = f"pass, {plural(len(index.trace.find_pass(target.name).steps), 'step')}"
    else:
        note = f"{target.kind}, {plural(len(steps_of(index, target)), 'step')}"
    return PickerItem(target.name, note, on_pick)
