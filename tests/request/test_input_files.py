"""The files given to --inputs."""

import io
import struct
import zipfile
from contextlib import suppress
from random import Random

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import graphscope as gs
from graphscope.base.files import LFS_PREFIX
from graphscope.request.inputs.matching import read_feeds
from support import floats, model

MODEL = model("g (float[n,2] image) => (y) { y = Neg(image) }")
IMAGE = floats(3, 2)


def npy(array=IMAGE):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def npz(data, name="image", method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr(zipfile.ZipInfo(f"{name}.npy"), data, method)
    return file.getvalue()


def header(shape, descr="<f4"):
    fields = {"descr": descr, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), fields)
    return file.getvalue()


def with_directory_field(archive, offset, value):
    """Offsets are those of a central directory header, in the zip specification."""
    data = bytearray(archive)
    struct.pack_into("<I", data, data.rindex(b"PK\1\2") + offset, value)
    return bytes(data)


def pb(external=False):
    tensor = numpy_helper.from_array(IMAGE)
    if external:
        onnx.external_data_helper.set_external_data(tensor, "m.onnx")
    return tensor.SerializeToString()


GOOD = {"a.npy": npy(), "a.npz": npz(npy()), "a.pb": pb()}
BAD = [
    ("a.npz", b"", "a.npz: the file is empty"),
    ("a.npz", LFS_PREFIX, "a.npz: this is a Git LFS pointer"),
    ("a.npz", npz(npy())[:-9], "a.npz: cannot read its arrays"),
    ("a.npz", npz(npy(), "imgae"), "a.npz: m.onnx has no input named 'imgae'; did you mean"),
    ("a.npz", npz(npy(IMAGE.astype(complex))), "'image' must be float32, not complex128"),
    ("a.npz", npz(npy(IMAGE[0])), "'image' must have shape n×2, not [2]"),
    ("a.npz", npz(b"some text"), "'image' is not an array"),
    ("a.npz", npz(npy(np.array([{}]))), "'image' holds pickled objects"),
    ("a.npz", npz(header((2**40, 2))), "'image' is 1099511627776×2, but its data is cut off"),
    ("a.npz", with_directory_field(npz(npy()), 24, 3 << 30), "unpack to 3 GB"),
    ("a.npz", with_directory_field(npz(npy()), 8, 1), "encrypted"),
    ("a.npz", npz(npy(), method=zipfile.ZIP_BZIP2), "not compressed as numpy does it"),
    ("a.npy", npy()[:-1], "its data is cut off"),
    ("a.npy", header((2**40,), "<U0"), "its data is cut off"),
    ("a.npy", npy(np.zeros(2, "f4,f4")), "not numbers or text"),
    ("a.pb", pb()[:-1], "a.pb: this is not an ONNX tensor"),
    ("a.pb", pb(external=True), "a.pb: its data is in another file"),
]


@pytest.mark.parametrize("name", GOOD)
def test_each_kind_of_file_feeds_the_model(cli, tmp_path, name):
    onnx.save(MODEL, tmp_path / "m.onnx")
    (tmp_path / name).write_bytes(GOOD[name])
    assert cli("run", "m.onnx", "--inputs", name, "-o", "out.npz").code == 0
    np.testing.assert_array_equal(np.load(tmp_path / "out.npz")["y"], -IMAGE)


@pytest.mark.parametrize(("name", "data", "message"), BAD, ids=[row[2] for row in BAD])
def test_a_bad_file_gets_one_sentence(cli, tmp_path, name, data, message):
    onnx.save(MODEL, tmp_path / "m.onnx")
    (tmp_path / name).write_bytes(data)
    result = cli("run", "m.onnx", "--inputs", name)
    assert (result.code, result.err.count("\n")) == (2, 1) and message in result.err


@pytest.mark.parametrize("name", GOOD)
def test_a_damaged_file_gives_a_result_or_an_error_of_ours(tmp_path, name, count=400):
    program, ran = gs.compile(gs.load(MODEL), backends=["numpy"]), 0
    for seed in range(count):
        random, data = Random(seed), bytearray(GOOD[name])
        for _ in range(random.randint(1, 3)):
            byte = random.choice([random.randrange(256), *b"\0\xff9(,'-"])
            data[random.randrange(len(data))] = byte
        (tmp_path / name).write_bytes(data)
        with suppress(gs.GraphscopeError):
            ran += bool(program.run(read_feeds(program.graph, [str(tmp_path / name)])))
    assert 0 < ran < count
