"""A BERT of twelve layers and width 64, under torch.compile: the script that `inductor.py` runs."""

import torch
from torch import nn
from torch.nn import functional

WIDTH, HEADS, LAYERS, WORDS, LENGTH = 64, 4, 12, 1000, 16


class Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.query, self.key, self.value, self.out = (nn.Linear(WIDTH, WIDTH) for _ in range(4))
        self.widen, self.narrow = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)
        self.first_norm, self.second_norm = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)

    def forward(self, x: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        parts = (each(x) for each in (self.query, self.key, self.value))
        q, k, v = (each.unflatten(-1, (HEADS, -1)).transpose(1, 2) for each in parts)
        weights = (q @ k.transpose(-1, -2) / (WIDTH // HEADS) ** 0.5 + mask).softmax(-1)
        x = self.first_norm(x + self.out((weights @ v).transpose(1, 2).flatten(2)))
        return self.second_norm(x + self.narrow(functional.gelu(self.widen(x))))


class Bert(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words, self.places = nn.Embedding(WORDS, WIDTH), nn.Embedding(LENGTH, WIDTH)
        self.norm, self.layers = nn.LayerNorm(WIDTH), nn.ModuleList(Layer() for _ in range(LAYERS))

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        x, mask = self.norm(self.words(ids) + self.places.weight), (ids == 0)[:, None, None] * -1e4
        for layer in self.layers:
            x = layer(x, mask)
        return x


if __name__ == "__main__":
    torch.manual_seed(0)
    with torch.no_grad():
        print(torch.compile(Bert().eval())(torch.randint(WORDS, (2, LENGTH))).abs().sum().item())
