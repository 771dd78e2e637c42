"""Every form that onnx.save writes is read, and what we do not read is named."""

import bz2
import gzip
import io
import lzma
import pickle  # noqa: TID251
import tarfile
import zipfile

import numpy as np
import onnx
import pytest

import graphscope as gs
from support import assert_outputs, floats, model, oracle

MODEL = model("g (float[2,3] x) => (float[2,3] y) { y = Mul(x, w) }", w=floats(3, seed=1))


@pytest.mark.filterwarnings("ignore:The onnxtxt format")
@pytest.mark.parametrize("suffix", ["textproto", "pbtxt", "prototxt", "json", "onnxtxt", "pb"])
def test_what_onnx_saves_is_read_and_what_we_save_onnx_loads(suffix, tmp_path):
    feeds = {"x": floats(2, 3)}
    onnx.save(MODEL, theirs := tmp_path / f"theirs.{suffix}")
    graph = gs.load(theirs)
    assert_outputs(gs.compile(graph).run(feeds), oracle(MODEL, feeds))
    gs.save(graph, ours := tmp_path / f"ours.{suffix}")
    assert_outputs(oracle(onnx.load(ours), feeds), oracle(MODEL, feeds))


def test_protobuf_text_may_begin_with_any_field(tmp_path):
    head, graph = str(MODEL).split("graph {", 1)
    (path := tmp_path / "m.textproto").write_text(f"graph {{{graph}{head}")
    assert gs.load(path).kinds() == ["Mul"]


@pytest.mark.parametrize(
    ("suffix", "cause"), [("textproto", "truncated or malformed"), ("json", "not an ONNX model")]
)
def test_a_cut_text_form_is_refused(suffix, cause, tmp_path):
    onnx.save(MODEL, path := tmp_path / f"m.{suffix}")
    path.write_text(path.read_text()[:200])
    with pytest.raises(gs.GraphscopeError, match=f"m.{suffix}: .*{cause}"):
        gs.load(path)


def zipped(name, data=b"x"):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr(name, data)
    return buffer.getvalue()


def tarred(data):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        (entry := tarfile.TarInfo("model.onnx")).size = len(data)
        archive.addfile(entry, io.BytesIO(data))
    return buffer.getvalue()


def field(number, *parts):
    return bytes([number << 3 | 2, len(b"".join(parts))]) + b"".join(parts)


DATA = MODEL.SerializeToString()
GRAPH_DEF = field(1, field(1, b"input"), field(2, b"Placeholder"))
NOT_READ = {
    "m.tflite": (b"\x1c\0\0\0TFL3" + bytes(40), "TensorFlow Lite", "tf2onnx.convert --tflite"),
    "frozen.pb": (GRAPH_DEF, "TensorFlow graph", "tf2onnx.convert --graphdef"),
    "graph.pbtxt": (b'node {\n name: "x"\n op: "Placeholder"\n}', "TensorFlow graph", "tf2onnx"),
    "saved_model.pb": (b"\x08\x01" + field(2, field(1, b""), field(2, GRAPH_DEF)), "SavedModel"),
    "m.h5": (b"\x89HDF\r\n\x1a\n", "HDF5", "model.export"),
    "m.zip": (zipped("model.onnx", DATA), "zip archive", "unpack"),
    "m.pt": (zipped("m/data.pkl"), "PyTorch", "torch.onnx.export"),
    "m.pth": (pickle.dumps({"w": 1}, 2), "pickle", "torch.onnx.export"),
    "m.npz": (zipped("x.npy"), "arrays", "--inputs"),
    "m.onnx.gz": (gzip.compress(DATA), "gzip archive", "unpack"),
    "m.tar.gz": (gzip.compress(tarred(DATA)), "gzip archive", "unpack"),
    "m.tar": (tarred(DATA), "tar archive", "unpack"),
    "m.bz2": (bz2.compress(DATA), "bzip2 archive", "unpack"),
    "m.xz": (lzma.compress(DATA), "xz archive", "unpack"),
    "m.safetensors": (np.uint64(8).tobytes() + b'{"a":{}}', "safetensors", "no graph"),
}


@pytest.mark.parametrize("name", NOT_READ)
def test_a_file_that_we_do_not_read_is_named_with_a_way_on(name, cli, tmp_path):
    data, *words = NOT_READ[name]
    (tmp_path / name).write_bytes(data)
    result = cli("dump", name)
    assert result.code == 2
    assert all(word in result.err for word in (name, *words)), result.err


def test_an_ort_file_is_named(cli, tmp_path):
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "m.ort")
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    ort.InferenceSession(DATA, options, ["CPUExecutionProvider"])
    result = cli("dump", "m.ort")
    assert result.code == 2
    assert "ONNX Runtime .ort file" in result.err and "give the .onnx file" in result.err


def test_a_saved_model_folder_is_named(cli, tmp_path):
    (tmp_path / "export").mkdir()
    (tmp_path / "export/saved_model.pb").write_bytes(NOT_READ["saved_model.pb"][0])
    result = cli("dump", "export")
    assert (result.code, "tf2onnx.convert --saved-model" in result.err) == (2, True)
