"""The CSS for a page that is rendered as HTML, in the terminal's two palettes."""

from __future__ import annotations

from graphscope.text.palette import DARK, LIGHT, Palette

_RULES = """
SCOPE { color: var(--text); background: var(--back); font: 15px/1.5 system-ui, sans-serif; }
SCOPE h2 { font-size: 15px; margin: 1.1em 0 .3em; border-bottom: 1px solid var(--bar); }
SCOPE h2 span { color: var(--soft); }
SCOPE p { margin: .15em 0; overflow-wrap: anywhere; }
SCOPE p.led { display: flex; }
SCOPE p.led > :first-child { flex: none; white-space: pre; font-family: var(--mono); }
SCOPE p.row { white-space: pre-wrap; }
SCOPE .gap { height: .6em; }
SCOPE dl { display: grid; grid-template-columns: 6.5em 1fr; gap: 0 .6em; margin: .15em 0; }
SCOPE dt { float: none; width: auto; font-weight: normal; }
SCOPE dt span { color: var(--wire); }
SCOPE dd { float: none; width: auto; margin: 0; min-width: 0; overflow-wrap: anywhere; }
SCOPE code, SCOPE pre { font: 13px/1.16 var(--mono); }
SCOPE code { display: inline-block; max-height: 7em; line-height: 1.3; overflow: auto;
  padding: .15em .4em;
  border-radius: 4px; background: var(--bar); white-space: pre-wrap; user-select: all; }
SCOPE pre { margin: .4em 0; overflow-x: auto; background: none; }
SCOPE table { border-collapse: collapse; margin: .4em 0; font-variant-numeric: tabular-nums; }
SCOPE td, SCOPE th { padding: .05em .9em .05em 0; text-align: left; font-weight: normal; }
SCOPE .right { text-align: right; }
SCOPE .bold { font-weight: 650; }
"""


def page_css(scope: str) -> str:
    """Rules for the pages inside the elements that the selector `scope` matches."""
    inks = "".join(f"{scope} .{ink} {{ color: var(--{ink}); }}\n" for ink in LIGHT.inks)
    mono = '--mono: ui-monospace, "DejaVu Sans Mono", Menlo, Consolas, monospace;'
    light, dark = (f"{scope} {{ {_variables(each)} }}" for each in (LIGHT, DARK))
    themes = f"{scope} {{ {mono} }}\n{light}\n@media (prefers-color-scheme: dark) {{ {dark} }}"
    return themes + _RULES.replace("SCOPE", scope) + inks


def _variables(palette: Palette) -> str:
    tints = {
        "back": palette.tints[""],
        "bar": palette.tints["bar"],
        "cursor": palette.tints["cursor"],
    }
    return " ".join(f"--{name}: {colour};" for name, colour in {**palette.inks, **tints}.items())
