"""Trains convolutional networks on Fashion-MNIST, for `benchmarks.folded` and `.neurons`.

It needs PyTorch, onnx and Debian's dataset-fashion-mnist, and nothing of bitneuron:

    python benchmarks/fashion.py FOLDER
"""

import gzip
import sys
from pathlib import Path

import numpy as np
import torch
from torch import nn

DATA = Path("/usr/share/datasets/fashion-mnist")
EPOCHS, BATCH, CALIBRATION_ROWS = 2, 128, 5000


class Residual(nn.Sequential):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + super().forward(x)


def unit(inputs: int, outputs: int, size: int, after: nn.Module, **options: int) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, size, bias=False, **options)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), after)


def plain() -> nn.Module:
    return nn.Sequential(
        *(unit(1, 8, 3, nn.ReLU()), nn.MaxPool2d(2), unit(8, 16, 3, nn.ReLU()), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(400, 10)),
    )


def lenet() -> nn.Module:
    return nn.Sequential(
        *(unit(1, 6, 5, nn.ReLU()), nn.AvgPool2d(2), unit(6, 12, 5, nn.ReLU()), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(192, 24), nn.ReLU(), nn.Linear(24, 10)),
    )


def separable() -> nn.Module:
    return nn.Sequential(
        unit(1, 12, 3, nn.ReLU6(), stride=2, padding=1),
        unit(12, 12, 3, nn.ReLU6(), stride=2, padding=1, groups=12),
        unit(12, 24, 1, nn.ReLU6()),
        unit(24, 32, 3, nn.ReLU6()),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, 10)),
    )


def residual() -> nn.Module:
    return nn.Sequential(
        unit(1, 8, 5, nn.LeakyReLU(0.1), stride=2, padding=2),
        Residual(unit(8, 8, 3, nn.ReLU(), padding=1), unit(8, 8, 3, nn.Identity(), padding=1)),
        *(
            nn.ReLU(),
            nn.AvgPool2d(2),
            nn.Flatten(),
            nn.Linear(392, 24),
            nn.Tanh(),
            nn.Linear(24, 10),
        ),
    )


def read(part: str) -> tuple[np.ndarray, np.ndarray]:
    """The images, from 0 to 1, and their classes."""
    images, labels = (
        np.frombuffer(gzip.decompress((DATA / f"{part}-{name}-ubyte.gz").read_bytes()), np.uint8)
        for name in ("images-idx3", "labels-idx1")
    )
    return images[16:].reshape(-1, 1, 28, 28) / np.float32(255), labels[8:].astype(np.int64)


def train(model: nn.Module, images: torch.Tensor, labels: torch.Tensor) -> nn.Module:
    optimiser = torch.optim.Adam(model.parameters())
    batches = [batch for _ in range(EPOCHS) for batch in torch.randperm(len(labels)).split(BATCH)]
    rate = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, total_steps=len(batches))
    for batch in batches:
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(images[batch]), labels[batch]).backward()
        optimiser.step()
        rate.step()
    return model.eval()


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (x, y), (test_x, test_y) = read("train"), read("t10k")
    np.savez(folder / "train.npz", x=x[:CALIBRATION_ROWS], y=y[:CALIBRATION_ROWS])
    np.savez(folder / "test.npz", x=test_x, y=test_y)
    images, labels = torch.from_numpy(x), torch.from_numpy(y)
    for make in (plain, lenet, separable, residual):
        torch.manual_seed(0)
        model = train(make(), images, labels)
        torch.onnx.export(model, (images[:1],), folder / f"{make.__name__}.onnx", dynamo=False)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
