"""Which Caffe and OpenVINO layer types each op kind is read from, for listings and hints."""

from __future__ import annotations

from collections.abc import Iterable

from graphscope.base.errors import did_you_mean

LAYER_TYPES: dict[str, tuple[str, ...]] = {
    "Add": ("Eltwise", "Bias", "Scale", "Power"),
    "AveragePool": ("Pooling",),
    "BatchNormalization": ("BatchNorm",),
    "Clip": ("Clamp",),
    "Conv": ("Convolution",),
    "ConvTranspose": ("Deconvolution",),
    "CTCGreedyDecoder": ("CTCDecoder",),
    "Elu": ("ELU",),
    "Gemm": ("FullyConnected", "InnerProduct"),
    "GlobalAveragePool": ("Pooling",),
    "GlobalMaxPool": ("Pooling",),
    "Identity": ("Copy",),
    "LeakyRelu": ("ReLU",),
    "LRN": ("Norm",),
    "LSTM": ("LSTMCell",),
    "MatMul": ("GEMM",),
    "Max": ("Eltwise",),
    "MaxPool": ("Pooling",),
    "Mul": ("Eltwise", "Scale", "Power"),
    "NormalizeL2": ("Normalize", "GRN"),
    "Pow": ("Power",),
    "PRelu": ("PReLU",),
    "Relu": ("ReLU",),
    "Resize": ("Interp", "Resample"),
    "Slice": ("Crop", "StridedSlice"),
    "Softmax": ("SoftMax",),
    "Sum": ("Eltwise",),
    "Tanh": ("TanH",),
    "TopK": ("ArgMax",),
    "Transpose": ("Permute",),
    "Where": ("Select",),
    **{f"Reduce{how}": ("Reduce",) for how in "L1 L2 Max Mean Min Prod Sum SumSquare".split()},
}


def kind_hint(word: str, kinds: Iterable[str]) -> str:
    """Suggest what an unknown op kind may have meant, as the end of an error message.

    If `word` is a layer type, it names the kinds that the layer is read as.
    """
    read_as = [k for k, types in LAYER_TYPES.items() if word.lower() in map(str.lower, types)]
    if read_as:
        return f"that layer is read as {' or '.join(read_as)}."
    return did_you_mean(word, sorted(kinds))
