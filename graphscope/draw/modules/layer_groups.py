"""Sorts the layers of a stack into groups that are alike, so that the odd one stands out."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from graphscope.base.wording import printable
from graphscope.draw.modules.card_maker import CardMaker
from graphscope.draw.modules.cards import LayerGroup
from graphscope.modules.tree import Module

MAX_GROUPS, _FEW_GROUPS = 10, 4


def group_layers(
    maker: CardMaker, stack: Module, wanted: Module | None
) -> tuple[list[LayerGroup], LayerGroup | None]:
    """Group a stack's layers in order, and choose the group whose contents to show, if any.

    A layer with the step's marks or a wrong value differs from one without. Where there would be
    too many groups, layers that are alike join though they are not adjacent, and then the smallest
    groups become one.
    """
    layers, plain = stack.children, maker.table.layer_signatures(stack)
    flagged = [
        m for m in (*maker.marks, *maker.wrong) if isinstance(m, Module) and m.parent is stack
    ]
    place = maker.table.codes.tree.place
    signatures = plain.copy()
    signatures[[place(layer) for layer in set(flagged)]] += np.uint64(1)
    chosen = next((m for m in (wanted.lineage() if wanted else ()) if m.parent is stack), None)
    focus = min(flagged, key=place, default=None)
    focus = chosen if chosen in flagged or focus is None else focus

    members = _runs(signatures)
    if len(members) > MAX_GROUPS:
        members = _by_signature(signatures, place(focus) if focus else 0)
    kinds, counts = np.unique(plain, return_counts=True)
    usual = kinds[counts.argmax()] if 2 * counts.max() > len(layers) else None
    groups = []
    for indices in members:
        own = [layers[n] for n in indices.tolist()]
        layer = focus if focus is not None and place(focus) in indices else own[0]
        is_mixed = len(np.unique(plain[indices])) > 1
        title = f"{len(own):,} others" if is_mixed else layer_numbers(own)
        card = maker.module_card(
            layer, title + f" ×{len(own):,}" * (own[1:] != [] and not is_mixed), stack
        )
        is_odd = usual is not None and bool(plain[indices[0]] != usual)
        groups.append(LayerGroup(own, card, is_odd or card.is_wrong))

    def interest(group: LayerGroup) -> tuple[bool, bool, int]:
        is_lone = group.is_odd and len(group.layers) == 1
        return group.card.subject is entered, is_lone, len(group.layers)

    entered = focus if flagged or wanted is not chosen else None
    return groups, max(groups, key=interest) if entered or len(groups) <= _FEW_GROUPS else None


def _runs(signatures: np.ndarray) -> list[np.ndarray]:
    """The indices of each run of equal signatures."""
    starts = [0, *(np.flatnonzero(signatures[1:] != signatures[:-1]) + 1).tolist(), len(signatures)]
    return [np.arange(*bounds) for bounds in pairwise(starts[: MAX_GROUPS + 2])]


def _by_signature(signatures: np.ndarray, kept: int) -> list[np.ndarray]:
    """The indices that have each of the commonest signatures or that of `kept`; then the rest."""
    kinds, firsts, counts = np.unique(signatures, return_index=True, return_counts=True)
    ranked = np.lexsort((firsts, -counts, kinds != signatures[kept]))
    named = ranked if len(ranked) <= MAX_GROUPS else ranked[: MAX_GROUPS - 1]
    members = [
        np.flatnonzero(signatures == kinds[n]) for n in sorted(named, key=firsts.__getitem__)
    ]
    rest = np.flatnonzero(~np.isin(signatures, kinds[named]))
    return members + [rest] * bool(len(rest))


def layer_numbers(layers: Sequence[Module]) -> str:
    """Name some layers of one stack by their numbers: `3`, `{0…5}` or `{0,2…22}`."""
    first, second, last = (layers[n].stem_and_index[1] for n in (0, min(1, len(layers) - 1), -1))
    if len(layers) < 3:
        return printable(f"{{{first},{last}}}" if layers[1:] else first)
    is_run = first.isdigit() and last.isdigit() and int(last) - int(first) + 1 == len(layers)
    return printable(f"{{{first}…{last}}}" if is_run else f"{{{first},{second}…{last}}}")
