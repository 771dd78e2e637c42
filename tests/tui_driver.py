"""Drives the TUI as a user would, and reads its screen."""

import time
from contextlib import asynccontextmanager, closing

from graphscope.compiler.options import Options
from graphscope.request.sources import Request
from graphscope.session.recording import Recording
from graphscope.session.session import Session
from graphscope_tui.app import GraphscopeApp

SIZES = [(120, 36), (80, 24)]


class Driver:
    """Presses keys and clicks in a running app, and reads its screen as text."""

    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    @property
    def cursor(self):
        return self.app.session.cursor

    @property
    def selected(self):
        """The selected op's name, if there is one."""
        return self.cursor.selection and self.cursor.selection[1].name

    @property
    def screen(self):
        """The whole screen, as plain text."""
        strips = self.app.screen._compositor.render_strips()
        return "".join(strip.text.rstrip() + "\n" for strip in strips)

    async def press(self, *keys):
        """Press some keys, let the app redraw, and return the screen."""
        for key in keys:
            self.app.press(key)
        self.app.redraw()
        await self.pilot.pause(0)
        await self.pilot.pause(0)
        return self.screen

    async def find(self, text):
        """Search for some text and go to the first match."""
        return await self.press("/", *text, "enter")

    async def until(self, wanted):
        """Wait for a text to appear or a condition to hold, and return the screen."""
        deadline = time.monotonic() + 120
        while not (wanted() if callable(wanted) else wanted in self.screen):
            assert time.monotonic() < deadline, f"{wanted!r} never came:\n{self.screen}"
            await self.pilot.pause(0.05)
        return await self.press()

    async def settled(self):
        """Wait for all background work to finish, and return the screen."""
        app = self.app
        return await self.until(lambda: not (app.activity or (app.dialog and app.dialog.busy)))

    async def click(self, text, times=1):
        """Click on the first occurrence of a text, and return the screen."""
        y, row = next((y, row) for y, row in enumerate(self.screen.splitlines()) if text in row)
        await self.pilot.click(offset=(row.index(text), y), times=times)
        return await self.press()


def request(source, compiler=None, **options):
    return Request(str(source), Options(**options), compiler=compiler)


@asynccontextmanager
async def opened(source, at=0, size=SIZES[0], inputs=(), view=None, **app_options):
    """Run the TUI headless at a step of a source, and yield its Driver.

    `source` is a name, a Request, a finished Trace, or a Recording to follow.
    """
    source = request(source) if isinstance(source, str) else source
    if isinstance(source, Request):
        source = Recording(source, source.trace()).wait()
    elif not isinstance(source, Recording):
        source = Recording(Request(source.source.name), source).wait()
    with closing(Session(source, source.trace.position(at), inputs)) as session:
        session.cursor.view = view or session.cursor.view
        async with GraphscopeApp(session, **app_options).run_test(size=size) as pilot:
            await pilot.pause()
            yield Driver(pilot)
