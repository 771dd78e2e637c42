import pytest

from graphscope.external.compiler_process import Tool


class _Lent(Tool):
    def __exit__(self, *_):
        pass


@pytest.fixture(scope="session")
def _tools():
    tools = {}
    yield tools
    for tool in tools.values():
        Tool.__exit__(tool)


@pytest.fixture
def verify(cli, monkeypatch, _tools):
    """`verify --json`, with one process for each compiler, as starting them takes most time."""

    def lend(name):
        return _tools.get(name) or _tools.setdefault(name, _Lent(name))

    monkeypatch.setattr("graphscope.verify.verification.Tool", lend)

    def run(*words):
        result = cli("verify", *words, "--json")
        assert result.code in (0, 1), result.err
        report = result._replace(code=0).json()
        assert report["ok"] == (result.code == 0)
        return report

    return run
