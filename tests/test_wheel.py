import os
import re
import shutil
import subprocess
import sys
import zipfile


def test_the_wheel_reproduces_both_papers_outside_the_checkout_with_no_compiler(root, tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    leftovers = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__", "tests")
    shutil.copytree(root, source, symlinks=True, ignore=leftovers)
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, source]
    subprocess.run(build, check=True, capture_output=True)
    (wheel,) = tmp_path.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(site)

    script = (
        "import bitneuron.cli, bitneuron.boards.host.driver, sys\n"
        # The network's synthesis would take a minute.
        "from bitneuron.papers import reproduce; reproduce.HIDDEN = 2\n"
        "status = bitneuron.cli.main()\n"
        "ours = [m for name, m in sys.modules.items() if name.startswith('bitneuron')]\n"
        f"assert all(m.__file__.startswith({str(site)!r}) for m in ours); sys.exit(status)"
    )
    run = subprocess.run(
        [sys.executable, "-c", script, "reproduce", "--out", "out"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(site), "PATH": ""},
        capture_output=True,
        text=True,
    )
    assert (run.returncode, run.stderr) == (0, "")
    page = (tmp_path / "out/report.html").read_text()
    for caption in ("Figure 2", "Table 1", "Figure 7", "Figure 8", "Figure 9", "Figure 10"):
        assert caption in page
        assert (tmp_path / "out/report" / f"{caption.lower().replace(' ', '-')}.csv").is_file()
    assert "Table 1" in run.stdout
    assert re.search(r"lowpass +binary, \d+ bits", run.stdout.partition("== Beside binary")[2])
    assert re.match(r"yes +1995, Figure 2", run.stdout.splitlines()[2])
    assert page.count('src="') == page.count('src="data:') >= 5
