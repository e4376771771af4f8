"""The C header and the JSON file beside a core."""

import json
import re
import subprocess

import numpy as np
import pytest
from onnx import TensorProto

from bitneuron import compile_network, core, export_core
from bitneuron.cores.bench import answers
from tests.cores.designs import Lookup, Offsets, SignedProduct
from tests.networks.iris import IRIS_NET, ROWS
from tests.networks.onnx_maker import Maker

PROGRAM = r"""
#include <stdio.h>
#include "it.h"

/* Values and an answer come in. A row goes out, then the answer's values and the names. */
int main(void)
{
    double values[BITNEURON_IT_INPUTS];
    bitneuron_it_answer answer;
    if (!fread(values, sizeof values, 1, stdin) || !fread(&answer, sizeof answer, 1, stdin))
        return 1;
    bitneuron_it_row row = bitneuron_it_encode(values);
    if (sizeof row != BITNEURON_IT_ROW_BYTES || sizeof answer != BITNEURON_IT_ANSWER_BYTES)
        return 2;
    fwrite(&row, sizeof row, 1, stdout);
    for (int k = 0; k < BITNEURON_IT_OUTPUTS; k++) {
        double value = bitneuron_it_decode(&answer, k);
        fwrite(&value, sizeof value, 1, stdout);
    }
    for (int k = 0; k < BITNEURON_IT_OUTPUTS; k++)
        printf("%s|", bitneuron_it_name(k));
    return 0;
}
"""
ODD_LABELS = ('a"\n#error', "*/ ??/ \\", "é%s")


def on_the_bus(frame, numbers):
    return b"".join(beat.to_bytes(frame.width // 8, "little") for beat in frame.pack(numbers))


def assert_c_agrees(design, values, folder, **options):
    """Returns the row's bytes."""
    made = core(design, **options)
    export_core(design, folder / "it.v", **options)
    (folder / "main.c").write_text(PROGRAM)
    strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
    subprocess.run(["gcc", *strict, "main.c", "-lm"], cwd=folder, check=True)

    values = np.array(values, float)
    shares = np.array([each.share(x) for each, x in zip(made.takes, values, strict=True)])
    tops, offsets = np.array([(each.levels - 1, each.offset) for each in made.takes]).T
    codes = np.rint(shares * [each.full for each in made.takes]).clip(0, tops).astype(int)
    (answer,) = answers(made, codes[np.newaxis])
    counts = zip(made.gives, answer[bool(made.labels) :], strict=False)
    decoded = [each.decoded(np.array(count), made.bits) for each, count in counts]

    given = values.tobytes() + on_the_bus(made.outputs, answer)
    said = subprocess.run([folder / "a.out"], input=given, capture_output=True, check=True).stdout
    row = on_the_bus(made.inputs, codes - offsets)
    assert said.startswith(row)
    assert np.frombuffer(said, float, len(decoded), len(row)) == pytest.approx(decoded)
    names = made.labels or [each.name for each in made.gives]
    assert said.endswith("".join(f"{name}|" for name in names).encode())
    return row


@pytest.mark.parametrize(
    ("design", "values"),
    [
        (IRIS_NET, ROWS[60] * [1, 1, 9, -1]),
        (SignedProduct, [-0.6, 0.9, -3]),
        (Offsets(results=3, labels=ODD_LABELS), np.linspace(0, 1, 7)),
    ],
)
def test_the_c_header_makes_and_reads_the_bytes_on_the_streams(design, values, tmp_path):
    assert_c_agrees(design, values, tmp_path, bits=32)


def test_a_models_own_int8_inputs_are_the_bytes_of_a_row(tmp_path):
    m = Maker([3])
    model = m.model(m.MatMul(m.DequantizeLinear("x", 1 / 64, np.int8(9)), m.random(3, 2)))
    model.graph.input[0].type.tensor_type.elem_type = TensorProto.INT8
    network = compile_network(model, m.rng.integers(-128, 128, (50, 3)), bits=32).network
    assert assert_c_agrees(network, [-128, -3, 127], tmp_path) == bytes([0x80, 0xFD, 0x7F, 0])
    assert re.search(r" int8_t code\[.* need no encoding", (tmp_path / "it.h").read_text())


def test_a_json_file_of_version_1_is_what_is_written(root, tmp_path):
    export_core(Lookup(), tmp_path / "lookup.v", bits=1)
    written = json.loads((tmp_path / "lookup.json").read_text())
    stored = json.loads((root / "tests/fixtures/core-v1.json").read_text())
    file = core(Lookup(), bits=1).image_file
    assert (tmp_path / "lookup.image").read_bytes() == file.data
    # These two change with the RTL.
    stored["image"] |= {"checksum": file.checksum, "design_hash": file.design_hash.hex()}
    assert written == stored
