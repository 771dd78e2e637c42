"""Records tests/data/caffe_layers.npz. Run it with a Python that has BVLC Caffe 1.0, such as that
of conda-forge's `caffe`. Each case holds a prototxt, a caffemodel, inputs and Caffe's outputs."""

import os
import tempfile

import caffe
import numpy as np

X = "2x4x7x6"
# Type, the bottoms' shapes, the settings, and how many tops if not one.
CASES = [
    ("Convolution", X, "num_output: 6 kernel_size: 3 stride: 2 pad: 1 group: 2"),
    ("Convolution", X, "num_output: 3 kernel_h: 1 kernel_w: 3 stride_h: 2 stride_w: 1 pad_w: 2"),
    ("Convolution", X, "num_output: 3 kernel_size: [3, 2] dilation: [2, 1] bias_term: false"),
    ("Convolution", X + " " + X, "num_output: 2 kernel_size: 2", 2),
    ("Convolution", "2x3x9", "num_output: 2 kernel_size: 3 pad: 1"),
    ("Convolution", "1x2x4x5x4", "num_output: 2 kernel_size: 3 stride: [1, 2, 1]"),
    ("Deconvolution", X, "num_output: 4 kernel_size: 4 stride: 2 pad: 1 group: 4"),
    ("Deconvolution", X, "num_output: 3 kernel_size: [2, 3] stride: [3, 1] dilation: 2"),
    ("Pooling", X, "kernel_size: 3 stride: 2 pad: 1"),
    ("Pooling", X, "pool: AVE kernel_size: 3 stride: 3 pad: 2"),
    ("Pooling", X, "pool: AVE kernel_h: 2 kernel_w: 5 stride_h: 2 stride_w: 3 pad_h: 1 pad_w: 0"),
    ("Pooling", X, "pool: AVE kernel_size: 2 stride: 2 pad: 1"),
    ("Pooling", "1x2x3x3", "pool: AVE kernel_size: 4 stride: 2"),
    ("Pooling", "1x2x2x3", "pool: MAX kernel_size: 3 stride: 2"),
    ("Pooling", X, "pool: AVE global_pooling: true"),
    ("Pooling", X, "pool: 0 global_pooling: true"),
    ("InnerProduct", X, "num_output: 3"),
    ("InnerProduct", X, "num_output: 3 axis: 2 bias_term: false"),
    ("InnerProduct", X, "num_output: 3 axis: -1 transpose: true"),
    ("InnerProduct", "3x4", "num_output: 2 axis: 0"),
    ("Embed", "2x3", "num_output: 3 input_dim: 4"),
    ("BatchNorm", X, "eps: 0.01"),
    ("BatchNorm", "5x3", ""),
    ("BatchNorm", X, "use_global_stats: false"),
    ("Scale", X, "axis: 2 num_axes: -1 bias_term: true"),
    ("Scale", X, "num_axes: 0 bias_term: true"),
    ("Scale", X, "axis: -2"),
    ("Scale", "3x4", "bias_term: true"),
    ("Scale", X + " 4x7", "bias_term: true"),
    ("Scale", X + " 2x4", "axis: 0"),
    ("Bias", X, "axis: 0 num_axes: 2"),
    ("Bias", X + " 7", "axis: 2"),
    ("PReLU", X, ""),
    ("PReLU", X, "channel_shared: true"),
    ("PReLU", "3x4", ""),
    ("ReLU", X, "negative_slope: -0.3"),
    ("ELU", X, "alpha: 0.4"),
    ("Sigmoid", X, ""),
    ("TanH", X, ""),
    ("AbsVal", X, ""),
    ("BNLL", X, ""),
    ("Threshold", X, "threshold: 0.2"),
    ("Dropout", X, "dropout_ratio: 0.3"),
    ("Power", X, "scale: -2 shift: 1"),
    ("Power", X, "power: 2"),
    ("Power", X, "power: -0.5 shift: 3"),
    ("Power", X, "power: 0"),
    ("Power", X, "power: 3 scale: 0 shift: 2"),
    ("Exp", X, "scale: 2 shift: -1"),
    ("Exp", X, "base: 10 shift: 0.5"),
    ("Log", X, "shift: 3"),
    ("Log", X, "base: 2 scale: -1 shift: 4"),
    ("Softmax", X, "axis: -1"),
    ("Softmax", X, "axis: 0"),
    ("LRN", X, "local_size: 3 alpha: 0.5 beta: 0.6 k: 2"),
    ("LRN", X, ""),
    ("LRN", X, "norm_region: WITHIN_CHANNEL local_size: 5 alpha: 2 k: 3"),
    ("MVN", X, "across_channels: true eps: 0.1"),
    ("MVN", X, "normalize_variance: false"),
    ("MVN", "3x5", "across_channels: true"),
    ("Eltwise", X + " " + X, "coeff: 1 coeff: -1"),
    ("Eltwise", X + " " + X, "coeff: 0.5 coeff: 0"),
    ("Eltwise", " ".join([X] * 3), "operation: PROD"),
    ("Eltwise", " ".join([X] * 3), "operation: MAX"),
    ("Reduction", X, ""),
    ("Reduction", X, "operation: ASUM axis: 1 coeff: -2"),
    ("Reduction", X, "operation: SUMSQ axis: -1"),
    ("ArgMax", X, "top_k: 3"),
    ("ArgMax", "3x5", "out_max_val: true"),
    ("ArgMax", X, "axis: -1 top_k: 2 out_max_val: true"),
    ("ArgMax", X, "axis: 0"),
    ("Concat", "2x3x4 2x3x1", "axis: -1"),
    ("Concat", "2x3x4 1x3x4", "concat_dim: 0"),
    ("Concat", X, ""),
    ("Slice", X, "", 2),
    ("Slice", X, "axis: -2 slice_point: [1, 5]", 3),
    ("Slice", X, "slice_dim: 0", 2),
    ("Split", X, "", 3),
    ("Flatten", X, ""),
    ("Flatten", X, "axis: 2"),
    ("Flatten", X, "axis: 0 end_axis: -3"),
    ("Flatten", X, "axis: 1 end_axis: 2"),
    ("Reshape", X, "shape { dim: 0 dim: 2 dim: -1 dim: 0 }"),
    ("Reshape", X, "shape { dim: 1 } axis: 1 num_axes: 0"),
    ("Reshape", X, "shape { dim: 2 dim: 3 } axis: -2"),
    ("Reshape", X, "shape { dim: 1 } axis: -1"),
    ("Reshape", X, "shape { dim: 0 dim: -1 } axis: 0 num_axes: 3"),
    ("Crop", X + " 1x2x3x4", "axis: 1 offset: 1"),
    ("Crop", X + " 1x2x3x4", "axis: -1"),
    ("Crop", X + " 1x2x3x4", "axis: 0 offset: [1, 2, 0, 1]"),
    ("Tile", X, "axis: -1 tiles: 2"),
    ("Tile", X, "axis: 0 tiles: 3"),
    ("LSTM", "4x2x3 4x2", "num_output: 5"),
    ("LSTM", "3x2x2x2 3x2 1x2x3 1x2x3", "num_output: 3 expose_hidden: true", 3),
    ("RNN", "4x2x3 4x2", "num_output: 5"),
    ("RNN", "1x2x3 1x2 1x2x4", "num_output: 4 expose_hidden: true", 2),
]
BLOCKS = {"Deconvolution": "convolution", "InnerProduct": "inner_product"}
BLOCKS.update(BatchNorm="batch_norm", LSTM="recurrent", RNN="recurrent")


def prototxt(kind, shapes, settings, tops=1):
    text, bottoms = "", ""
    for n, shape in enumerate(shapes.split()):
        text += f'input: "x{n}" input_shape {{ dim: [{shape.replace("x", ", ")}] }}\n'
        bottoms += f'bottom: "x{n}" '
    names = "".join(f'top: "y{n}" ' for n in range(tops))
    block = f"{BLOCKS.get(kind, kind.lower())}_param {{ {settings} }}" if settings else ""
    return text + f'layer {{ name: "it" type: "{kind}" {bottoms}{names}{block} }}\n'


def record(number, case, folder):
    random, kind, text = np.random.RandomState(number), case[0], prototxt(*case)
    model, weights = os.path.join(folder, "m.prototxt"), os.path.join(folder, "m.caffemodel")
    with open(model, "w") as file:
        file.write(text)
    net = caffe.Net(model, caffe.TEST)
    for blob in net.params.get("it", ()):
        blob.data[...] = random.uniform(0.5 if kind == "BatchNorm" else -1, 1, blob.data.shape)
    net.save(weights)
    arrays = {"prototxt": np.array(text), "caffemodel": np.fromfile(weights, np.uint8)}
    for name in net.inputs:
        data = random.uniform(-2, 2, net.blobs[name].data.shape)
        if kind == "Embed":
            data = np.floor(data + 2)
        if kind in ("LSTM", "RNN") and name == "x1":  # whether each sequence goes on
            data = data > -1
        arrays[name] = net.blobs[name].data[...] = data.astype(np.float32)
    arrays.update({name: data.copy() for name, data in net.forward().items()})
    return {f"{kind}-{number}/{name}": array for name, array in arrays.items()}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        found = {k: v for n, case in enumerate(CASES) for k, v in record(n, case, folder).items()}
    target = os.path.join(os.path.dirname(__file__), "..", "data", "caffe_layers.npz")
    np.savez_compressed(target, **found)
