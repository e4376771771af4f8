"""Training a network of counter neurons, from data to a stored network."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Unpack

from bitneuron.networks.acceptance import checks
from bitneuron.networks.acceptance.classes import checked_class_names
from bitneuron.networks.acceptance.criteria import criteria_for
from bitneuron.networks.acceptance.ranges import Ranges
from bitneuron.networks.calibration import Calibration, calibrate
from bitneuron.networks.data.samples import Data, Label, read_samples
from bitneuron.networks.stored import save_network
from bitneuron.networks.training import STEPS, fit
from bitneuron.support.defaults import DEFAULT_SEED
from bitneuron.support.errors import BitneuronError
from bitneuron.support.files import PathLike, require_writable
from bitneuron.support.progress import Progress, quiet
from bitneuron.support.tables import DataSource, Reading


def train(
    data: Data,
    label: Label,
    *,
    output: PathLike | None = None,
    hidden: int | Sequence[int] | None = None,
    slots: int | None = None,
    steps: int = STEPS,
    classes: Sequence[object] | None = None,
    ranges: Ranges | None = None,
    anyway: bool = False,
    seed: int = DEFAULT_SEED,
    progress: Progress = quiet,
    **reading: Unpack[Reading],
) -> Calibration:
    """Train layers of 1995 neurons on `data`, and store them in `output` if that is given.

    `label` is the name of the column of classes, or those classes. `hidden` is the size of each
    hidden layer and `slots` each neuron's number of logical inputs; both follow the data unless
    given. The other keywords and the result are as for `compile_network`, with exact theory as
    the float model. A network that has not learnt every class is refused, unless `anyway`.
    """
    require_writable(output, inputs=[data])
    samples = read_samples(DataSource(data, **reading), label)
    labels = samples.distinct_labels() if classes is None else checked_class_names(classes)
    if (truth := samples.classes(labels)) is None:
        raise BitneuronError("training needs labels")
    doubt = checks.raise_unless_forced(
        checks.check_row_count(samples.rows),
        checks.check_labels(samples, labels),
        anyway=anyway,
    )
    network = fit(
        samples,
        labels=labels,
        ranges=ranges,
        hidden=hidden,
        slots=slots,
        steps=steps,
        seed=seed,
        progress=progress,
    )
    unlearnt = checks.check_training(network.answers(samples.rows), truth, labels)
    doubt = checks.raise_unless_forced(doubt, unlearnt, anyway=anyway)
    criteria = criteria_for(network.reference, samples.rows, network.features, truth)
    calibration = calibrate(network, criteria, samples, seed=seed, progress=progress)
    if output is not None:
        save_network(calibration.network, output)
    return replace(calibration, doubt=doubt)
