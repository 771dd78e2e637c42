import torch
from torch import nn


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)
        )
        self.head = nn.Linear(8, 10)

    def forward(self, x):
        return self.head(self.stem(x).mean((2, 3))).log_softmax(-1)


torch.manual_seed(0)
model = Classifier().eval()
x = torch.randn(2, 3, 8, 8)
with torch.no_grad():
    out = torch.compile(model)(x)
print(out)
