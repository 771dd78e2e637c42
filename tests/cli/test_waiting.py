"""What a user waits for: the imports, and the progress that is shown meanwhile."""

import subprocess
import sys

import pytest

import graphscope as gs
from graphscope.base.progress import progress_to


def imported_by(*words):
    argv = [sys.executable, "-X", "importtime", "-m", "graphscope", *words]
    rows = subprocess.run(argv, capture_output=True, text=True, check=True).stderr.splitlines()
    return {row.rpartition("|")[2].strip() for row in rows}


@pytest.mark.parametrize(
    ("words", "unwanted"),
    [
        (["--help"], {"numpy", "graphviz", "graphscope.ir"}),
        (["log", "sample:diamond"], {"textual", "networkx", "graphscope.verification"}),
    ],
)
def test_a_command_imports_only_what_it_needs(words, unwanted):
    modules = imported_by(*words)
    assert "graphscope.cli.app" in modules
    assert not unwanted & modules


def progress_of(work):
    with progress_to((said := []).append):
        work()
    return said


def test_why_names_each_trial_and_its_passes():
    said = progress_of(lambda: gs.why(gs.load("sample:inception"), backends=["npu"]))
    assert "fuse-islands" in said
    assert "trying --support npu:MaxPool: fuse-islands" in said


def test_verify_names_its_stages():
    graph = gs.load("sample:deep")
    said = progress_of(lambda: gs.verify(graph, plugins=["sample:swapped-sub"]))
    assert (
        said.index("loading")
        < said.index("running input set 1")
        < said.index("finding the culprit")
    )


def test_a_reduction_starts_from_the_ops_that_the_culprit_rewrote(cli):
    words = "verify", "sample:deep", "--plugin", "sample:swapped-sub", "--reduce", "report"
    said = progress_of(lambda: cli(*words))
    sizes = [int(each.split()[-2]) for each in said if each.startswith("reducing")]
    assert sizes[0] > 150 and sizes[1] < 10  # where halving would have left half
