"""Small models with repeated layers, written as an exporter names them."""

from support import floats, model


def encoder(layers=6, odd=None, *, paths=True):
    """Layers of attention and a feed-forward part, after an embedding. Layer `odd` has a Tanh."""

    def name(path):
        return f'["{path}"]' if paths else ""

    lines = [f"{name('/embed/Mul')} h0 = Mul(x, scale)"]
    for n in range(layers):
        at, act = f"/encoder/layer.{n}", "Tanh" if n == odd else "Relu"
        lines += [
            f"{name(f'{at}/attention/query/MatMul')} q{n} = MatMul(h{n}, w)",
            f"{name(f'{at}/attention/Transpose')} k{n} = Transpose <perm = [0, 2, 1]> (h{n})",
            f"{name(f'{at}/attention/MatMul')} s{n} = MatMul(q{n}, k{n})",
            f"{name(f'{at}/attention/Softmax')} p{n} = Softmax(s{n})",
            f"{name(f'{at}/attention/MatMul_1')} a{n} = MatMul(p{n}, h{n})",
            f"{name(f'{at}/mlp/up/MatMul')} u{n} = MatMul(a{n}, w)",
            f"{name(f'{at}/mlp/Neg')} n{n} = Neg(u{n})",
            f"{name(f'{at}/mlp/Add')} d{n} = Add(n{n}, a{n})",
            f"{name(f'{at}/mlp/{act}')} r{n} = {act}(d{n})",
            f"{name(f'{at}/Add')} h{n + 1} = Add(h{n}, r{n})",
        ]
    text = (
        f"g (float[batch,length,8] x) => (float[batch,length,8] h{layers}) {{ {' '.join(lines)} }}"
    )
    return model(text, w=floats(8, 8) / 3, scale=floats(8))


# Options with which each layer's Neg and Add become one Sub, and wrongly so.
FUSING = ("--plugin", "sample:swapped-sub", "--disable", "matmul-add")
