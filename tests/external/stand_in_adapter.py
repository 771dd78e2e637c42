"""An adapter whose compiler only reports the events that a test has put in its environment."""

import os

from graphscope.external import events
from graphscope.external.adapters.base import CompilerAdapter


class StandIn(CompilerAdapter):
    name, backends = "stand-in", ("npu", "cpu")

    def start(self):
        return "1.0"

    def compile(self, model, off, options):
        raise NotImplementedError

    def repro(self):
        raise NotImplementedError

    def events(self, model, folder):
        for event in eval(os.environ["STAND_IN_EVENTS"], vars(events).copy()):
            yield event or os.abort()
