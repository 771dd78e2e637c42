"""The `verify` fixture."""

import pytest

from graphscope.external.compiler_process import CompilerProcess
from graphscope.verification import setup


class _SharedProcess(CompilerProcess):
    """Outlives the `with` of the code that borrows it."""

    def __exit__(self, *_):
        pass


@pytest.fixture(scope="session")
def _tools():
    tools = {}
    yield tools
    for tool in tools.values():
        CompilerProcess.__exit__(tool)


@pytest.fixture
def verify(cli, monkeypatch, _tools):
    """`verify --json`, with one process for each compiler, as starting them takes most time."""

    def lend(name, settings):
        key = name, repr(settings)
        return _tools.get(key) or _tools.setdefault(key, _SharedProcess(name, settings))

    monkeypatch.setattr(setup, CompilerProcess.__name__, lend)

    def run(*words):
        result = cli("verify", *words, "--json")
        assert result.out, result.err
        report = result._replace(code=0).json()
        assert result.code == (0 if report["ok"] else 1), result.err
        return report

    return run
