"""The costs of a run, in words and as JSON."""

from __future__ import annotations

from typing import Any

from graphscope.base.wording import format_bytes, format_seconds, plural
from graphscope.ir.names import short_kind
from graphscope.modules.origins import path_pattern
from graphscope.run.profile import OpCost, Profile
from graphscope.text.page import Page
from graphscope.text.spans import Span

_ROWS = 10  # of each table


def explain_profile(page: Page, profile: Profile) -> None:
    """Write the total time, and the modules, ops and islands that take the most."""
    total = sum(cost.seconds for cost in profile.islands)
    held = format_bytes(max((cost.bytes_held for cost in profile.islands), default=0))
    page.gap()
    page.paragraph(
        f"{format_seconds(total)} in all; at most {held} is held between islands.", "text!"
    )
    for name, host in profile.stand_ins.items():
        page.paragraph(f"{name} is a profile, so these are CPU times, of {host}.", "changed")
    if profile.untimed:
        ops = plural(sum(len(cost.island.ops) for cost in profile.untimed), "op")
        backends = " and ".join(dict.fromkeys(cost.island.backend for cost in profile.untimed))
        page.paragraph(f"{ops} on {backends} are timed only by the island.", "soft")
    _list_modules(page, profile.ops)
    _list_ops(page, profile.ops)
    _list_islands(page, profile, total)


def _share(seconds: float, total: float) -> list[str | Span]:
    return [format_seconds(seconds), Span(f"{seconds / (total or 1):.0%}", "text!")]


def _list_modules(page: Page, costs: list[OpCost]) -> None:
    """Write the time of each module's own ops, with the same module of every layer on one row."""
    groups: dict[str, list[OpCost]] = {}
    for cost in costs:
        name = "(unknown)" if cost.module is None else path_pattern(cost.module) or "(top)"
        groups.setdefault(name, []).append(cost)
    if len(groups) < 2:
        return
    seconds = {name: sum(cost.seconds for cost in group) for name, group in groups.items()}
    names = sorted(groups, key=lambda name: -seconds[name])[:_ROWS]
    rows = [[*_share(seconds[n], sum(seconds.values())), f"{len(groups[n]):,}", n] for n in names]
    page.heading(_top("module", len(groups)))
    links = [("op", groups[name][0].op.id) for name in names]
    page.table(rows, range(3), header=("time", "share", "ops", "module"), elastic=3, links=links)


def _list_ops(page: Page, costs: list[OpCost]) -> None:
    if costs:
        total, shown = sum(cost.seconds for cost in costs), costs[:_ROWS]
        rows = [[*_share(c.seconds, total), short_kind(c.op.kind), c.op.name] for c in shown]
        page.heading(_top("op", len(costs)))
        links = [("op", cost.op.id) for cost in shown]
        page.table(rows, range(2), header=("time", "share", "kind", "name"), elastic=3, links=links)


def _list_islands(page: Page, profile: Profile, total: float) -> None:
    shown, rows = profile.islands[:_ROWS], []
    for cost in shown:
        rows.append([*_share(cost.seconds, total), cost.island.label, cost.island.backend])
        rows[-1] += [
            f"{len(cost.island.ops):,}",
            *map(format_bytes, (cost.bytes_in, cost.bytes_out)),
        ]
        rows[-1].append(format_seconds(cost.first_seconds))
    if rows:
        page.heading(_top("island", len(profile.islands)))
        header = ("time", "share", "island", "backend", "ops", "in", "out", "first run")
        links = [("op", cost.island.ops[0].id) for cost in shown]
        page.table(rows, (0, 1, 4, 5, 6, 7), header=header, links=links)


def _top(noun: str, count: int) -> str:
    return f"the slowest {_ROWS} of {plural(count, noun)}" if count > _ROWS else f"{noun}s"


def profile_report(profile: Profile) -> dict[str, Any]:
    """Every op's, module's and island's cost as JSON data, the largest first."""
    return {
        "ops": [
            {"name": c.op.name, "kind": c.op.kind, "module": c.module, "seconds": c.seconds}
            for c in profile.ops
        ],
        "modules": [{"path": path, "seconds": s} for path, s in profile.by_module().items()],
        "islands": [
            {"id": c.island.number, "backend": c.island.backend}
            | {"ops": [op.name for op in c.island.ops], "seconds": c.seconds}
            | {"bytes_in": c.bytes_in, "bytes_out": c.bytes_out}
            for c in profile.islands
        ],
    }
