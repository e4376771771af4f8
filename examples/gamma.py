"""Gamma correction of a photograph, in streams of 256 bits."""

import numpy as np
from matplotlib import cbook, image

import bitneuron


@bitneuron.circuit
def gamma(x, power=0.45):
    return x**power


if __name__ == "__main__":
    im = image.imread(cbook.get_sample_data("grace_hopper.jpg"))[:512].mean(axis=2) / 255
    bright = bitneuron.run(gamma, x=im, bits=256)
    print(f"{-10 * np.log10(np.mean((bright - gamma(im)) ** 2)):.1f} dB")
    image.imsave("gamma.png", np.hstack([im, bright]), cmap="gray", vmin=0, vmax=1)
