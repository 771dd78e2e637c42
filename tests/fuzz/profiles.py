"""Random device profiles, as the text of their TOML files."""

import json

from graphscope.ops.own import BACKPORTED_OPS

MADE_BY_RULES = (*BACKPORTED_OPS, "Cast", "Clip", "Gemm", "Reshape", "Softmax")


def kinds_in(graph):
    """The kinds of an ONNX graph's nodes, and of those in its bodies."""
    bodies = (each.g for node in graph.node for each in node.attribute if each.HasField("g"))
    return {node.op_type for node in graph.node}.union(*map(kinds_in, bodies)) - {"Constant"}


def random_profile(dice, name, proto, float16):
    """A device that has some of the model's ops, and some of those that the rules make."""
    kinds, share = sorted({*kinds_in(proto.graph), *MADE_BY_RULES}), dice.choice([0.4, 0.7, 1])
    ops = [kind for kind in kinds if dice.random() < share]
    keys = {"name": name, "runs_on": dice.choice(["onnxruntime", "numpy"])}
    if dice.random() < 0.3:
        keys["max_island_ops"] = dice.choice([1, 2, 3, 5])
    if dice.random() < 0.3:
        keys["host_ops"] = [kind for kind in kinds if kind not in ops and dice.random() < 0.5]
    if dice.random() < 0.2:
        keys["dtypes"] = ["float32", "float16"]
    if float16:
        keys["precision"] = "float16"
    lines = [f"{key} = {json.dumps(value)}" for key, value in keys.items()]
    limits = ["{ max_rank = 3 }" if dice.random() < 0.05 else "{}" for _ in ops]
    return "\n".join([*lines, "[ops]", *map("{} = {}".format, ops, limits)])
