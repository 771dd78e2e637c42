import pytest

from support import DATA, REPO


def trap(name):
    return DATA / "traps" / name / "model.onnx"


@pytest.mark.parametrize(
    ("source", "op", "rule", "outcome", "code", "matched", "stopped_at"),
    [
        ("sample:inception", "conv1", "conv-bn", "applied", None, 2, None),
        ("sample:inception", "conv1_bn", "conv-bn", "applied", None, 2, None),
        ("sample:inception", "conv6", "conv-bn", "refused", "shared-result", 2, "bn6"),
        ("sample:inception", "conv2", "conv-bn", "unmatched", "wrong-op", 1, "relu2"),
        ("sample:inception", "pool", "gelu", "unmatched", "wrong-op", 0, "pool"),
        ("sample:inception", "relu2", "conv-activation", "refused", "other-backend", 2, "relu2"),
        (trap("conv-residual-bn"), "y0", "conv-bn", "unmatched", "wrong-op", 1, "add_5"),
        (trap("gelu-other-divisor"), "erf_3", "gelu", "refused", "wrong-constant", 5, "mul_8"),
        (trap("gelu-two-sources"), "div_2", "gelu", "refused", "different-values", 5, "mul_8"),
        (
            trap("add-tiny-epsilon"),
            "add_2",
            "neutral-operand",
            "refused",
            "not-neutral",
            1,
            "add_2",
        ),
    ],
)
def test_a_rule_says_how_far_it_got(cli, source, op, rule, outcome, code, matched, stopped_at):
    (verdict,) = cli("why", source, op, "--rule", rule, "--json").json()["rules"]
    assert (verdict["outcome"], verdict["reason"] and verdict["reason"]["code"]) == (outcome, code)
    assert (len(verdict["matched"]), verdict["stopped_at"]) == (matched, stopped_at)
    text = cli("why", source, op, "--rule", rule).out
    assert verdict["source"]["file"] in text and (code or "It fired") in text


def test_the_source_line_is_where_the_rule_is_written(cli):
    (verdict,) = cli("why", "sample:inception", "bn1", "--rule", "conv-bn", "--json").json()[
        "rules"
    ]
    lines = (REPO / verdict["source"]["file"]).read_text().splitlines()
    assert lines[verdict["source"]["line"] - 1].startswith('@rule("conv-bn"')


def test_a_pattern_that_lacks_its_last_op(cli, tmp_path):
    (tmp_path / "m.onnxtxt").write_text("""g (float[4] x) => (float[4] y)
        <float r = {1.4142135}, float one = {1}> {
        d = Div(x, r)  [erf] e = Erf(d)  a = Add(e, one)  m = Mul(x, a)  [last] y = Tanh(m) }""")
    rules = cli("why", "m.onnxtxt", "erf", "--json").json()["rules"]
    assert [(r["name"], len(r["matched"])) for r in rules] == [("gelu", 4)]
    assert "Matched 4 of 5 ops" in cli("why", "m.onnxtxt", "erf").out


def test_without_a_rule_the_nearest_come_first(cli):
    report = cli("why", "sample:inception", "bn6", "--json").json()
    assert [rule["name"] for rule in report["rules"]][0] == "conv-bn"
    assert [(step["name"], step["outcome"]) for step in report["steps"]][0] == (
        "conv-bn",
        "refused",
    )


def test_the_end_of_a_written_out_norm_leads_to_its_rule(cli):
    words = ("why", trap("layernorm-middle-axis"), "y0", "--rule", "layer-norm", "--json")
    assert cli(*words).json()["rules"][0]["reason"]["code"] == "axes"


@pytest.mark.parametrize("name", ["conv-bn", "apply-rules", "simplify"])
def test_a_disabled_rule_says_that_it_would_fire(cli, name):
    result = cli("why", "sample:inception", "bn1", "--rule", "conv-bn", "--disable", name)
    assert f"it would fire, but {name} is disabled" in result.out


@pytest.mark.parametrize(
    ("words", "message"),
    [(["conv66"], "did you mean 'conv6'"), (["conv6", "--rule", "convbn"], "mean 'conv-bn'")],
)
def test_unknown_names_get_a_suggestion(cli, words, message):
    result = cli("why", "sample:inception", *words)
    assert result.code == 2 and message in result.err
