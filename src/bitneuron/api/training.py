"""Training a network of counter neurons, from data to a stored network."""

from collections.abc import Sequence

from bitneuron.networks.calibration import Calibration, choose_length
from bitneuron.networks.data.samples import Data, Label, read_samples
from bitneuron.networks.stored import save_network
from bitneuron.networks.training import STEPS, fit
from bitneuron.sim.experiments.sweep import DEFAULT_SEED
from bitneuron.sim.fast import FastRunner
from bitneuron.support.files import PathLike, require_writable
from bitneuron.support.progress import Progress, quiet


def train(
    data: Data,
    label: Label,
    *,
    output: PathLike | None = None,
    hidden: Sequence[int] | None = None,
    slots: int | None = None,
    steps: int = STEPS,
    seed: int = DEFAULT_SEED,
    progress: Progress = quiet,
) -> Calibration:
    """Train layers of 1995 neurons on `data`, and store them in `output` if that is given.

    `label` is the name of the column of classes, or those classes. `hidden` is the size of each
    hidden layer and `slots` each neuron's number of logical inputs; both follow the data unless
    given. The result is as from `compile_network`, with the exact law as the float model.
    """
    require_writable(output, inputs=[data])
    samples = read_samples(data, label)
    network = fit(samples, hidden=hidden, slots=slots, steps=steps, seed=seed, progress=progress)
    calibration = choose_length(network, samples, FastRunner, seed=seed, progress=progress)
    if output is not None:
        save_network(calibration.network, output)
    return calibration
