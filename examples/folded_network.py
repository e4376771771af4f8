"""From training to a bitstream: scikit-learn's handwritten digits, on an iCEBreaker."""

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

import bitneuron

images, digits = load_digits(return_X_y=True)
rows, new_rows, labels, new_labels = train_test_split(images / 16, digits, random_state=0)
model = MLPClassifier((32,), learning_rate_init=0.01, random_state=0).fit(rows, labels)

# Unrolled, its 2,368 weights would not fit the chip, so it is folded.
compiled = bitneuron.compile_network(model, rows, labels, board="icebreaker", output="digits.net")
print(f"It is {compiled.network.architecture}: {compiled.fits[0]}")

result = bitneuron.classify("digits.net", new_rows, new_labels)
print(f"On new digits the RTL scores {result.accuracy:.1%}, and float {result.float_accuracy:.1%}")

print(bitneuron.build("digits.net", "icebreaker", clock_mhz=48))
