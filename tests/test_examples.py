import runpy

import numpy as np
import pytest
from scipy import signal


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
