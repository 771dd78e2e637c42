"""--place, --island, --support, --veto and a backend's own say in merging."""

import gc
import weakref

import numpy as np
import pytest

import graphscope as gs
from graphscope.request.inputs.seeded import seeded_feeds
from graphscope.testing import parse
from graphscope_samples import SAMPLES
from support import DATA, assert_outputs, floats, oracle, refusals

INCEPTION, FEEDS = gs.load("sample:inception"), {"image": floats(1, 3, 32, 32)}
CHAIN = parse("g (float[2] x) => (float[2] y) { [a] t = Exp(x) [b] u = Neg(t) [c] y = Abs(u) }")


def compiled(**options):
    program = gs.compile(INCEPTION, **{"backends": ["npu"]} | options)
    assert_outputs(program.run(FEEDS), oracle(SAMPLES["inception"].build(), FEEDS))
    return program


def home(program, name):
    return next(i for i in program.islands if any(op.name == name for op in i.ops))


def groups(program):
    return [[op.name for op in island.ops] for island in program.islands]


def test_place_pins_ops_by_their_names_in_the_model_and_the_last_glob_wins():
    program = compiled(place={"relu*": "numpy", "bn4": "numpy", "relu5": "npu"})
    backends = [home(program, name).backend for name in ("relu1", "conv4_bn_relu", "relu5")]
    assert backends == ["numpy", "numpy", "npu"]


def test_a_backend_that_only_place_names_takes_nothing_else():
    program = compiled(backends=[], place={"conv2": "npu"})
    assert [[op.name for op in i.ops] for i in program.islands if i.backend == "npu"] == [["conv2"]]


def test_support_moves_a_kind_onto_the_device():
    assert [len(compiled(support=s).islands) for s in ([], ["npu:MaxPool"])] == [6, 4]


def test_a_supported_kind_is_computed_by_a_host_and_not_by_the_backend():
    def build(island):
        assert "Neg" not in island.kinds()
        return gs.interpret(island)

    def check(graph, op):
        return gs.Refusal("unsupported-op", "no") if op.kind == "Neg" else None

    device = gs.Backend(name="device", check=check, build=build)
    program, x = gs.compile(CHAIN, backends=[device], support=["device:Neg"]), floats(2)
    assert [island.backend for island in program.islands] == ["device"]
    assert_outputs(program.run({"x": x}), {"y": np.exp(x)})


def test_a_user_island_merges_only_with_its_own_name():
    program = compiled(islands={"conv3": "wide", "relu[34]": "wide", "conv4": "wide"})
    assert [op.name for op in home(program, "conv3").ops] == ["conv3", "relu3", "conv4_bn", "relu4"]
    assert groups(gs.compile(CHAIN, islands={"b": "mine"})) == [["a"], ["b"], ["c"]]


@pytest.mark.parametrize("fusion", ["onepass", "gapi"])
def test_a_name_that_must_split_is_a_warning_with_the_path(cli, fusion):
    words = ["--island", "conv=u", "--island", "relu=u", "--island", "add=u", "--fusion", fusion]
    result = cli("dump", "sample:diamond", "--json", *words)
    assert [island.get("name") for island in result.json()["islands"]].count("u") == 2
    assert "warning" in result.err and "ends as 2 islands: the path conv → pool → add" in result.err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--island", "relu1=u", "--island", "pool=u"], "relu1 is on npu and pool on onnxruntime"),
        (["--island", "conv[23]=u"], "'u' is not connected"),
        (["--island", "cnov2=u"], "matches no op; did you mean 'conv2'"),
        (["--island", "conv2"], "takes GLOB=NAME"),
        (["--place", "pool=npu"], "npu has no MaxPool kernel; to try it anyway, add --support"),
        (["--place", "pool=nunpy"], "did you mean 'numpy'"),
        (["--support", "npu:Maxpool"], "did you mean 'MaxPool'"),
        (["--support", "gpu:MaxPool"], "no backend in use"),
        (["--support", "MaxPool"], "takes BACKEND:KIND"),
        (["--veto", "conv-bn:nothing"], "does not name a step and ops"),
        (["--fusion", "greedy"], "not a fusion strategy"),
    ],
)
@pytest.mark.parametrize("verb", ["log", "run"])
def test_an_option_that_cannot_hold_is_one_sentence(cli, verb, words, message):
    result = cli(verb, "sample:inception", *words)
    assert (result.code, result.out, result.err.count("\n")) == (2, "", 1)
    assert message in result.err


@pytest.mark.parametrize("fusion", ["onepass", "gapi"])
def test_a_backend_may_refuse_merges_which_rules_out_trivial_fusion(fusion):
    def can_merge(graph, producer, consumer):
        return gs.Refusal("no-abs", "Abs runs alone") if consumer[0].kind == "Abs" else None

    device = gs.Backend(name="d", check=lambda g, op: None, build=gs.interpret, can_merge=can_merge)
    assert groups(gs.compile(CHAIN, backends=[device], fusion=fusion)) == [["a", "b"], ["c"]]
    assert refusals(gs.record(CHAIN, backends=[device], fusion=fusion))[0].code == "no-abs"


def test_gapi_numbers_its_sweeps_and_each_ends_at_its_first_merge(cli):
    passes = cli("log", "sample:inception", "--fusion", "gapi", "--json").json()["passes"]
    steps = passes[-1]["steps"]
    assert [s["sweep"] for s in steps if s["outcome"] == "applied"] == list(range(1, 14))
    assert len(compiled(fusion="gapi").islands) == 6


def decisions(graph, **options):
    steps = gs.record(graph, **options).steps
    return {step.veto: step.outcome for step in steps if step.veto}


MODELS = [
    INCEPTION,
    gs.load("sample:loop"),
    *(gs.load(folder / "model.onnx") for folder in sorted((DATA / "fusable").glob("*/"))),
]


@pytest.mark.parametrize("graph", MODELS, ids=range(len(MODELS)))
@pytest.mark.parametrize("backend", ["npu", "numpy"])
def test_each_veto_forbids_its_decision_and_keeps_the_outputs(graph, backend):
    feeds = seeded_feeds(graph)
    expected = gs.compile(graph, disable=["simplify"]).run(feeds)
    for veto in decisions(graph, backends=[backend]):
        assert decisions(graph, backends=[backend], veto=[veto])[veto] == "refused"
        assert_outputs(gs.compile(graph, backends=[backend], veto=[veto]).run(feeds), expected)


def test_an_id_survives_other_vetoes():
    before = decisions(INCEPTION, backends=["npu"])
    after = decisions(INCEPTION, backends=["npu"], veto=["conv-bn:conv1+bn1", "fold:flip"])
    assert set(before) <= set(after)
    both = decisions(INCEPTION, backends=["npu"], veto=["conv-bn:conv4+bn4", "merge:relu3+conv4"])
    assert [veto for veto in both if both[veto] == "refused"] == [
        "conv-bn:conv4+bn4",
        "merge:relu3+conv4",
    ]


@pytest.mark.parametrize("fusion", ["onepass", "gapi"])
def test_a_vetoed_merge_is_not_made_by_way_of_another_wire(fusion):
    program = compiled(veto=["merge:conv6+add"], fusion=fusion)
    assert home(program, "conv6") is not home(program, "add")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--veto", "convbn:conv1+bn1"], "forbade nothing; did you mean conv-bn:conv1+bn1?"),
        (["--place", "copy=numpy"], "earlier passes removed what it matches"),
    ],
)
def test_an_option_that_does_nothing_is_a_warning(cli, words, message):
    result = cli("log", "sample:inception", *words)
    assert result.code == 0 and message in result.err


def test_a_tensor_is_let_go_after_its_last_reader():
    made, alive = [], []

    def build(island):
        def run(inputs):
            gc.collect()
            alive.append([each() is not None for each in made])
            results = gs.interpret(island)(inputs)
            made.extend(map(weakref.ref, results.values()))
            return results

        return run

    device = gs.Backend(name="d", check=lambda g, op: None, build=build, max_island_ops=1)
    gs.compile(CHAIN, backends=[device]).run({"x": floats(2)})
    assert alive == [[], [True], [False, True]]
