"""Runs every `sh` and `python` block of the manual, page by page, in an empty folder.

`console` blocks need a board, a terminal, root or the checkout. They are not run, but their
commands must parse and their make targets must exist.
"""

import os
import re
import shlex
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import bitneuron
from bitneuron.cli import COMMANDS, build_parser
from bitneuron.hdl.block import Block
from bitneuron.hdl.rigs.rig import Rig
from bitneuron.sim.area import Area
from docs import generate

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, *languages):
    found = re.findall(r"^```(\w+)\n(.*?)^```$", page.read_text(), re.DOTALL | re.MULTILINE)
    return [(language, code) for language, code in found if language in languages]


def name(page):
    return page.name


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "sh", "python")], ids=name)
def test_a_pages_code_runs(page, tmp_path):
    """A page's Python blocks share their names. A block that starts with a file's name is saved."""
    script = ["import subprocess"]
    for language, code in blocks(page, "sh", "python", "verilog", "toml"):
        if language == "sh":
            script.append(
                f"subprocess.run(['bash', '-euo', 'pipefail', '-c', {code!r}], check=True)"
            )
        elif saved := re.match(r"(?:#|//) (\w+\.(?:py|v|toml))\n", code):
            (tmp_path / saved[1]).write_text(code)
        else:
            script.append(code)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    run = subprocess.run(
        [sys.executable, "-c", "\n".join(script)],
        cwd=tmp_path,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stderr


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "console")], ids=name)
def test_a_pages_other_commands_exist(page):
    lines = [line for _, code in blocks(page, "console") for line in code.splitlines()]
    commands = [shlex.split(line[2:], comments=True) for line in lines if line.startswith("$ ")]
    assert commands
    for program, *arguments in commands:
        if program == "bitneuron":
            build_parser().parse_args(arguments)
        elif program == "make":
            subprocess.run(["make", "-n", *arguments], cwd=ROOT, capture_output=True, check=True)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=name)
def test_a_pages_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text()):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.+)$", target.read_text(), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
            assert anchor in anchors, link


def test_the_readme_lists_every_page_and_the_reference_every_command():
    readme = (ROOT / "README.md").read_text()
    reference = (ROOT / "docs/reference/commands.md").read_text()
    assert [page for page in PAGES[1:] if page.relative_to(ROOT).as_posix() not in readme] == []
    assert [command for command in COMMANDS if f"bitneuron {command}" not in reference] == []


def test_the_generated_reference_is_current():
    """If it is not, run `make reference`. The blocks' sizes are not measured again here."""
    assert (generate.FOLDER / "python.md").read_text() == generate.python_page()
    stored = (generate.FOLDER / "blocks.md").read_text()
    unmeasured = re.sub(r"\d+ \| \d+ \|$", "0 | 0 |", stored, flags=re.MULTILINE)
    assert unmeasured == generate.blocks_page(lambda block: Area(0, 0, 0))


def test_the_reference_has_every_public_name_and_every_block():
    described = {entry.split()[0] for entries in generate.API.values() for entry in entries}
    assert set(bitneuron.__all__) <= described
    modules = [import_module(f"bitneuron.hdl.{path.stem}") for path in ROOT.glob("hdl/[a-z]*.py")]
    defined = {
        kind
        for module in modules
        for label, kind in vars(module).items()
        if isinstance(kind, type) and issubclass(kind, Block) and not label.startswith("_")
    }
    shown = {kind for *_, block, _ in generate.examples() for kind in type(block).__mro__}
    blocks = {kind for kind in defined if not issubclass(kind, Rig)}
    assert {kind.__name__ for kind in blocks - shown} == {"Upsets", "ImageLoader", "WithLoader"}
