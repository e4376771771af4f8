"""A low-pass filter of 16 taps, on a sine in noise, in streams of 256 bits."""

import numpy as np
from matplotlib import pyplot
from scipy import signal

import bitneuron


@bitneuron.circuit(x=[(-1, 1)] * 16)
def lowpass(x):
    return x @ signal.firwin(16, 0.15)


if __name__ == "__main__":
    noisy = 0.6 * np.sin(np.arange(300) / 12) + np.random.default_rng(0).uniform(-0.4, 0.4, 300)
    smooth = bitneuron.run(lowpass, x=np.lib.stride_tricks.sliding_window_view(noisy, 16))
    pyplot.figure(figsize=(7, 2.5)).gca().plot(noisy[8:], "silver", smooth, "C0")
    pyplot.savefig("lowpass.png")
