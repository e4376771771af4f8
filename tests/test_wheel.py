import os
import re
import shutil
import subprocess
import sys
import zipfile

# In one process, so that these changes hold. tests/papers has the sections that are left out.
SMALL_REPORT = """
import sys
import bitneuron.cli
from bitneuron.papers import reproduce
from bitneuron.papers.yoshioka import convolutional, iris, iris_models

reproduce.cpu_count = lambda: 1
reproduce.CONTESTS, reproduce.HIDDEN = ("digits", "lowpass"), 2
for stage in "the 2021 ReLUs", "the feedback ReLU", "upsets and area", "hardening":
    del reproduce.SECTIONS[stage]
iris.iris_splits = lambda seed: iris_models.iris_splits(seed, repeats=1)[:1]
convolutional.NEURONS, convolutional.COMPONENTS = ("relu-feedback", "relu-mux"), 1
status = bitneuron.cli.main(["reproduce", "--out", "out"])
ours = [module for name, module in sys.modules.items() if name.startswith("bitneuron")]
assert all(module.__file__.startswith(sys.argv[1]) for module in ours)
sys.exit(status)
"""


def shipped(folder):
    files = (path for path in folder.rglob("*", recurse_symlinks=True) if path.is_file())
    return {path.relative_to(folder) for path in files}


def test_the_wheel_reproduces_both_papers_outside_the_checkout_with_no_compiler(root, tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    leftovers = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__", "tests")
    shutil.copytree(root, source, symlinks=True, ignore=leftovers)
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, source]
    subprocess.run(build, check=True, capture_output=True)
    (wheel,) = tmp_path.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(site)
    assert shipped(site / "bitneuron") == shipped(source / "src/bitneuron")

    run = subprocess.run(
        [sys.executable, "-c", SMALL_REPORT, site],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(site), "PATH": ""},
        capture_output=True,
        text=True,
    )
    assert (run.returncode, run.stderr) == (0, "")
    page = (tmp_path / "out/report.html").read_text()
    for caption in ("Figure 2", "Table 1", "Figure 10"):
        assert caption in page
        assert (tmp_path / "out/report" / f"{caption.lower().replace(' ', '-')}.csv").is_file()
    assert "Table 1" in run.stdout
    assert re.search(r"lowpass +binary, \d+ bits", run.stdout.partition("== Beside binary")[2])
    assert re.match(r"yes +1995, Figure 2", run.stdout.splitlines()[2])
    assert page.count('src="') == page.count('src="data:') >= 5
