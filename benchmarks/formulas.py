"""The error of circuits for random formulas, in which inputs are used again and again."""

import numpy as np

from bitneuron.support.text import TextTable, significant
from tests.circuits.random_formulas import CONSTANTS, FORMULAS, LENGTHS, OPERATIONS, RANGES, errors


def main() -> None:
    rng, found = np.random.default_rng(0), {True: [], False: []}
    while len(found[True]) < FORMULAS:
        steps = [
            (rng.choice(OPERATIONS), rng.integers(12), rng.choice(CONSTANTS))
            for _ in range(rng.integers(3, 11))
        ]
        ranges = rng.choice(RANGES, 3)
        for decorrelate, results in found.items():
            results += filter(None, [errors(steps, ranges, decorrelate=decorrelate)])
    rows = [
        [str(decorrelate), f"{bits:,}", *map(significant, np.percentile(column, [50, 90, 100]))]
        for decorrelate, results in found.items()
        for bits, column in zip(LENGTHS, np.transpose(results), strict=True)
    ]
    caption = f"Root-mean-square error of {FORMULAS} formulas, as a share of each one's range"
    print(TextTable(caption, ["decorrelate", "bits", "median", "90%", "worst"], rows))


if __name__ == "__main__":
    main()
