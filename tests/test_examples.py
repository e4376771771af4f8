import runpy

import numpy as np
import pytest
from scipy import signal

import bitneuron


@pytest.mark.parametrize(
    ("script", "says"),
    [
        ("own_block.py", "verdict: pass"),
        ("own_activation.py", "verdict: pass"),
        ("counter_network.py", "the RTL's accuracy is"),
        ("folded_network.py", "It is folded: on icebreaker"),
        ("microphones.py", "Cleaner: binary."),
    ],
)
def test_an_example_runs(script, says, root, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    # Placing and routing takes a minute, and tests/cocotb builds a folded network.
    monkeypatch.setattr(
        bitneuron, "build", lambda design, *_, **__: bitneuron.load_design(design).title
    )
    runpy.run_path(str(root / "examples" / script), run_name="__main__")
    assert says in capsys.readouterr().out


@pytest.mark.parametrize("name", ["edges", "gamma", "lowpass"])
def test_a_circuits_example_is_short_and_draws_its_picture(
    name, root, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    script = root / "examples" / f"{name}.py"
    assert len(script.read_text().splitlines()) < 20
    names = runpy.run_path(str(script), run_name="__main__")
    assert (tmp_path / f"{name}.png").is_file()
    if name == "lowpass":
        exact = np.convolve(names["noisy"], signal.firwin(16, 0.15), "valid")
        assert np.abs(names["smooth"] - exact).max() < 0.01
    else:
        assert float(capsys.readouterr().out.removesuffix(" dB\n")) >= 40


def test_a_new_neuron_is_drawn_and_a_planted_fault_shows_in_its_curve(root, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = root / "examples" / "own_neuron.py"
    assert len(script.read_text().splitlines()) < 40
    names = runpy.run_path(str(script), run_name="__main__")
    assert (tmp_path / "own_neuron.png").is_file()
    # It counts every other input twice, and the rest not at all.
    faulty = script.read_text().replace("sum(self.i)", "2 * sum(self.i[::2])")
    (tmp_path / "faulty.py").write_text(faulty)
    x, y, sound = names["x"], names["y"], names["results"]["ours"].study
    made = bitneuron.compile_network(
        names["model"], x[::2], neuron="faulty.py:IntegrateAndFire", bits=1024
    )
    faulty = bitneuron.classify(made.network, x[1::2], y[1::2], seeds=5, anyway=True).study
    assert faulty.interval[1, -1] < sound.interval[0, -1]
