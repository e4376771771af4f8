"""Published TinyML models as folded networks, in streams and in binary.

FOLDER holds the ONNX files and the `.npz` files that are named below. Where a model came without
data, its rows are made up here: they show that the hardware follows the model, and no accuracy.
"""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter
from sklearn.datasets import load_sample_images
from sklearn.feature_extraction.image import extract_patches_2d

from benchmarks.folded import Case, add_options, print_table, work_folder

ROWS = 512
"""Made-up rows: half calibrate, and the other half test."""

type Arrays = dict[str, np.ndarray]
type Data = Callable[[Path], tuple[Arrays, Arrays]]


def recorded(train: str, test: str, divisor: int | None = None) -> Data:
    def load(path: Path) -> Arrays:
        arrays = dict(np.load(path))
        return arrays | {"x": arrays["x"] / divisor} if divisor else arrays

    return lambda folder: (load(folder / f"{train}.npz"), load(folder / f"{test}.npz"))


def halves(rows: np.ndarray) -> tuple[Arrays, Arrays]:
    return {"x": rows[::2]}, {"x": rows[1::2]}


def smooth_noise(shape: tuple[int, ...], blur: tuple[int, ...]) -> np.ndarray:
    """Rows of Gaussian noise with a deviation of 1, blurred along each axis."""
    rows = gaussian_filter(np.random.default_rng(0).normal(size=(ROWS, *shape)), (0, *blur))
    return rows / rows.std()


def spectrograms(folder: Path) -> tuple[Arrays, Arrays]:
    rows = np.rint(60 * smooth_noise((49, 40), (4, 4)) - 40).clip(-128, 127)
    return halves(rows.reshape(ROWS, -1).astype(np.int8))


def accelerations(folder: Path) -> tuple[Arrays, Arrays]:
    return halves(500 * smooth_noise((128, 3, 1), (4, 0, 0)))


def log_spectra(folder: Path) -> tuple[Arrays, Arrays]:
    return halves(5 * smooth_noise((640,), (2,)) - 25)


def photographs(folder: Path) -> tuple[Arrays, Arrays]:
    """Crops of scikit-learn's two sample photographs, at a quarter of their size."""
    options = {"max_patches": ROWS // 2, "random_state": 0}
    images = load_sample_images().images
    return halves(
        np.concatenate([extract_patches_2d(x[::4, ::4], (32, 32), **options) for x in images])
    )


class Model(NamedTuple):
    data: Data
    board: str = "icebreaker"
    stream_bits: int | None = None


MODELS = {
    "mnist-7": Model(recorded("mnist-train", "mnist-test")),
    "kws_ref_model_float32": Model(recorded("kws-train", "kws-test"), stream_bits=256),
    "str_ww_ref_model": Model(recorded("str_ww-train", "str_ww-train")),
    "micro_speech_quantized": Model(spectrograms),
    "magic_wand": Model(accelerations),
    "TFC_2W2A": Model(recorded("mnist-train", "mnist-test", divisor=255)),
    "TFC_2W2A_qcdq": Model(recorded("mnist-train", "mnist-test", divisor=255)),
    "pretrainedResnet": Model(photographs, "ulx3s"),
    "ad01_fp32": Model(log_spectra, "ulx3s"),
}


def cases(args: argparse.Namespace, work: Path) -> Iterator[Case]:
    for name in args.model or MODELS:
        model, paths = MODELS[name], (work / f"{name}-train.npz", work / f"{name}-test.npz")
        for path, arrays in zip(paths, model.data(args.folder), strict=True):
            np.savez(path, **arrays)
        for arithmetic in args.arithmetic or ["streams", "binary"]:
            bits = model.stream_bits if arithmetic == "streams" else None
            yield Case(args.folder / f"{name}.onnx", *paths, model.board, arithmetic, bits)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.tinyml", description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--model", action="append", choices=MODELS, help="may be repeated")
    add_options(parser)
    args = parser.parse_args()
    with work_folder(args) as work:
        print_table(cases(args, work), work, args)


if __name__ == "__main__":
    main()
