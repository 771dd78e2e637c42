import errno
import hashlib
import io
import os
import tracemalloc
from contextlib import contextmanager

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper

import graphscope as gs
from graphscope.base.files import LFS_PREFIX
from graphscope.formats.onnx import writer as onnx_writer
from support import assert_outputs, floats, model, oracle, refusals

TEXT = "g (float[3,2] x) => (float[3,300] y) { t = Transpose(w) y = MatMul(x, t) }"
X, W = {"x": floats(3, 2)}, floats(300, 2)
EXPECTED = {"y": X["x"] @ W.T}


def add_external(proto, name, dims, data_type=TensorProto.FLOAT, **fields):
    tensor = proto.graph.initializer.add(name=name, dims=dims, data_type=data_type)
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in fields.items():
        tensor.external_data.add(key=key, value=str(value))


def write(path, **fields):
    proto = model(TEXT)
    add_external(proto, "w", W.shape, **{"location": "w.bin"} | fields)
    path.write_bytes(proto.SerializeToString())


def run(path, **options):
    return gs.compile(gs.load(path, **options)).run(X)


@pytest.fixture
def path(tmp_path):
    (tmp_path / "in").mkdir()
    path = tmp_path / "in" / "m.onnx"
    onnx.save(model(TEXT, w=W), path, save_as_external_data=True, location="w.bin")
    return path


def test_it_is_found_beside_the_model_or_by_name(path, tmp_path):
    assert_outputs(run(path), EXPECTED)
    moved = path.with_name("w.bin").rename(tmp_path / "w.bin")
    assert_outputs(run(path, weights=tmp_path), EXPECTED)
    assert_outputs(run(path, weights=moved.rename(tmp_path / "other.bin")), EXPECTED)


@pytest.mark.parametrize(
    ("replace", "cause"),
    [
        (lambda data: None, "no such file"),
        (lambda data: data.write_bytes(bytes(100)), "truncated"),
        (lambda data: data.write_bytes(LFS_PREFIX + bytes(5000)), "Git LFS pointer"),
        (os.mkfifo, "a pipe"),
        (lambda data: data.symlink_to(data), "symbolic links"),
    ],
)
def test_without_its_weights_a_model_compiles_but_does_not_run(path, replace, cause):
    path.with_name("w.bin").unlink()
    replace(path.with_name("w.bin"))
    graph = gs.load(path)
    assert refusals(gs.record(graph))[0].code == "no-weights"
    program = gs.compile(graph, backends=["npu"])
    assert [island.backend for island in program.islands] == ["onnxruntime", "npu"]
    with pytest.raises(gs.GraphscopeError, match=rf"m\.onnx: .*w\.bin.*{cause}"):
        program.run(X)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"offset": -1}, "offset of 'w' is '-1'"),
        ({"offset": 1}, "cut off"),
        ({"offset": 10**19}, "cut off"),
        ({"length": "all"}, "length of 'w' is 'all'"),
        ({"length": 8}, "given 8 bytes of w.bin, but its shape takes 2,400"),
        ({"location": ""}, "names no valid file"),
        ({"location": "w\0.bin"}, "names no valid file"),
        ({"location": "w" * 5000}, "name too long"),
    ],
)
def test_a_bad_field_is_named(path, fields, cause):
    write(path, **fields)
    with pytest.raises(gs.GraphscopeError, match=cause):
        run(path)


@pytest.mark.parametrize("location", ["../w.bin", "{outside}/w.bin", "link.bin", "up/w.bin"])
def test_nothing_outside_the_folder_is_read(path, tmp_path, location):
    path.with_name("link.bin").symlink_to(path.with_name("w.bin").rename(tmp_path / "w.bin"))
    path.with_name("up").symlink_to(tmp_path)
    write(path, location=location.format(outside=tmp_path))
    for weights in (None, path.parent):
        with pytest.raises(gs.GraphscopeError, match="outside the model's folder"):
            run(path, weights=weights)


@pytest.mark.parametrize("folder", ["blobs", "home"])
def test_links_out_of_the_folder_are_followed_only_in_a_hugging_face_cache(path, tmp_path, folder):
    (tmp_path / folder).mkdir()
    for n, file in enumerate([path, path.with_name("w.bin")]):
        file.rename(tmp_path / folder / str(n))
        file.symlink_to(f"../{folder}/{n}")
    if folder == "blobs":
        assert_outputs(run(path), EXPECTED)
    else:
        with pytest.raises(gs.GraphscopeError, match="outside the model's folder"):
            run(path)


def test_one_named_file_does_not_stand_for_the_others(tmp_path):
    proto = model("g () => (a, b) {}")
    for n, name in enumerate("ab"):
        add_external(proto, name, [1], location=name)
        (tmp_path / name).write_bytes(np.float32(n).tobytes())
    onnx.save(proto, tmp_path / "m.onnx")
    results = gs.compile(gs.load(tmp_path / "m.onnx", weights=tmp_path / "a")).run({})
    assert (results["a"], results["b"]) == (0, 1)


@pytest.mark.parametrize("dtype", ["INT4", "UINT2", "FLOAT4E2M1", "FLOAT6E2M3", "BFLOAT16", "BOOL"])
def test_narrow_types_read_as_onnx_writes_them(dtype, tmp_path):
    code = getattr(TensorProto, dtype)
    array = np.float32([1, 0, 1, 1, 0]).astype(onnx.helper.tensor_dtype_to_np_dtype(code))
    (tmp_path / "w").write_bytes(numpy_helper.from_array(array).raw_data)
    add_external(proto := model("g () => (w) {}"), "w", [5], code, location="w")
    onnx.save(proto, tmp_path / "m.onnx")
    graph = gs.load(tmp_path / "m.onnx")
    tensor = graph.constant(graph.outputs()[0].inputs[0])
    assert tensor.digest() == hashlib.sha256(array.tobytes()).hexdigest()
    assert tensor.array().tobytes() == array.tobytes()


def test_recording_does_not_hold_the_weights_in_memory(tmp_path):
    size = 100 << 20
    proto = model("g (int64[1] i) => (y) { t = Neg(w) y = Gather(t, i) }")
    add_external(proto, "w", [size // 4], location="w")
    onnx.save(proto, tmp_path / "m.onnx")
    with (tmp_path / "w").open("wb") as file:
        file.truncate(size)
    graph = gs.load(tmp_path / "m.onnx")
    tracemalloc.start()
    try:
        gs.record(graph).save(tmp_path / "t.gstrace")
        assert tracemalloc.get_traced_memory()[1] < size / 2
    finally:
        tracemalloc.stop()
    assert hashlib.sha256(bytes(size)).hexdigest() in (tmp_path / "t.gstrace").read_text()


def test_weights_too_large_to_embed_go_beside_the_model(path, tmp_path, monkeypatch):
    monkeypatch.setattr(onnx_writer, "EMBED_LIMIT", 2000)
    program = gs.compile(gs.load(path))
    gs.save(program.graph, tmp_path / "out.onnx")
    assert (tmp_path / "out.onnx.data").stat().st_size == 2400
    assert_outputs(oracle(tmp_path / "out.onnx", X), EXPECTED)
    assert_outputs(program.run(X), EXPECTED)


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()}


@pytest.mark.parametrize("name", ["m.onnx", "w.data", "w"])
def test_saving_never_replaces_the_model_or_its_data(path, name, monkeypatch):
    monkeypatch.setattr(onnx_writer, "EMBED_LIMIT", 2000)
    path.with_name("w.bin").rename(path.with_name("w.data"))
    write(path, location="w.data")
    before = contents(path.parent)
    with pytest.raises(gs.GraphscopeError, match="one of the inputs"):
        gs.save(gs.load(path), path.with_name(name))
    assert contents(path.parent) == before


@pytest.mark.parametrize("cause", ["cut off", "no space left"])
def test_a_failed_save_leaves_both_earlier_files(path, tmp_path, cause, monkeypatch):
    monkeypatch.setattr(onnx_writer, "EMBED_LIMIT", 2000)
    (tmp_path / "out.onnx.data").write_bytes(b"earlier data")
    if cause == "cut off":
        (tmp_path / "out.onnx").write_bytes(b"earlier model")
        write(path, offset=1)
    else:
        monkeypatch.setattr(onnx_writer, "atomic_write", full_for_models(onnx_writer.atomic_write))
    before = contents(tmp_path)
    with pytest.raises(gs.GraphscopeError, match=cause):
        gs.save(gs.load(path), tmp_path / "out.onnx")
    assert contents(tmp_path) == before


def full_for_models(whole_file):
    """A small write is buffered, so a full disk shows only when the file is flushed."""

    class Full(io.BytesIO):
        def flush(self):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    @contextmanager
    def opened(path):
        with whole_file(path) as file:
            yield (file := Full() if path.suffix == ".onnx" else file)
            file.flush()

    return opened
