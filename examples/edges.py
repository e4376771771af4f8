"""Roberts-cross edges of a photograph, in streams of 64 bits."""

import numpy as np
from matplotlib import cbook, image

import bitneuron


@bitneuron.circuit
def roberts(a, b, c, d):
    return (abs(a - d) + abs(b - c)) / 2


if __name__ == "__main__":
    im = image.imread(cbook.get_sample_data("grace_hopper.jpg"))[:512].mean(axis=2) / 255
    corners = {"a": im[:-1, :-1], "b": im[:-1, 1:], "c": im[1:, :-1], "d": im[1:, 1:]}
    edges = bitneuron.run(roberts, **corners, bits=64)
    print(f"{-10 * np.log10(np.mean((edges - roberts(**corners)) ** 2)):.1f} dB")
    image.imsave("edges.png", edges, cmap="gray_r", vmin=0, vmax=0.25)
