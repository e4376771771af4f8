import ast
import re
import tomllib
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
FLOORS = [
    ["support"],
    ["support/tables"],
    ["hdl", "sim/theory"],
    ["hdl/folded"],
    ["hdl/rigs"],
    ["hdl/verilog", "sim/runners"],
    ["sim/fast"],
    ["sim/designs"],
    ["sim/experiments"],
    ["sim", "boards"],
    ["boards/gateware"],
    ["boards/host"],
    ["boards/flow"],
    ["circuits", "networks/data"],
    ["networks/graph"],
    ["networks/passes"],
    ["networks/readers"],
    ["networks/backends"],
    ["networks/folded"],
    ["networks"],
    ["costs", "cores"],
    ["papers/report"],
    ["papers/van_daalen", "papers/yoshioka", "papers/binary"],
    ["papers"],
    ["api"],
    ["cli"],
    ["."],
]
"""From the ground up. A module may import from its own folder, and from any on a lower floor."""
FLOOR = {folder: floor for floor, folders in enumerate(FLOORS) for folder in folders}
PACKAGE = ROOT / "src/bitneuron"
MODULES = {path.relative_to(PACKAGE): path for path in PACKAGE.rglob("*.py")} | {
    path.relative_to(ROOT): path
    for top in ("hdl", "sim", "boards")
    for path in (ROOT / top).rglob("*.py")
}
FOLDERS = sorted({str(module.parent) for module in MODULES})


def folder_of(name):
    path = Path(*name.split(".")[1:])
    return next(str(folder) for folder in (path, *path.parents) if str(folder) in FOLDERS)


def imported(source):
    """The folders of bitneuron that a module names: in imports, or as text for a late import."""
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "imports are absolute"
            names += [f"{node.module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            names += re.findall(r"^bitneuron\.[\w.]+(?=:)", node.value)
    return {folder_of(name) for name in names if name.split(".")[0] == "bitneuron"}


@pytest.mark.parametrize("folder", FOLDERS)
def test_imports_only_go_down(folder):
    upwards = [
        (str(module), other)
        for module, path in MODULES.items()
        if str(module.parent) == folder
        for other in imported(path.read_text()) - {folder}
        if FLOOR[other] >= FLOOR[folder]
    ]
    assert upwards == []


@pytest.mark.parametrize(
    "line",
    [
        "import bitneuron.boards.host.driver",
        "from bitneuron.boards import host",
        "def late():\n    from bitneuron.boards.host.driver import BoardRunner",
        "LATE = 'bitneuron.boards.host.driver:BoardRunner'",
    ],
)
def test_every_way_of_importing_is_seen(line):
    assert imported(line) == {"boards/host"}


@pytest.mark.parametrize("folder", FOLDERS)
def test_a_folder_says_what_may_enter_it(folder):
    docstring = ast.get_docstring(ast.parse(MODULES[Path(folder, "__init__.py")].read_text()))
    assert re.search(r"Only .* may\s(enter|stand)", docstring, re.DOTALL)


@pytest.mark.parametrize("folder", [".", "sim", "boards"])
def test_few_modules_stand_loose(folder):
    loose = [m for m in MODULES if str(m.parent) == folder and not m.name.startswith("board_")]
    assert len(loose) <= 6


def names_defined(source):
    """A module's public classes, type aliases, limits and defaults."""
    for node in ast.parse(source).body:
        if isinstance(node, ast.ClassDef):
            # A subclass that stands in for another library's class may need its name.
            if not any(ast.unparse(base).endswith(f".{node.name}") for base in node.bases):
                yield from re.findall(r"^[A-Z]\w*", node.name)
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            targets = re.split("[:=]", ast.unparse(node))[0]
            yield from re.findall(r"\b(?:(?:MAX|MIN|DEFAULT)_\w+|[A-Z][a-z]\w*)", targets)


def test_no_two_classes_or_limits_share_a_name():
    names = Counter(name for path in MODULES.values() for name in names_defined(path.read_text()))
    assert {"Rig", "Floats", "MAX_LAYERS"} <= names.keys()
    assert [name for name, count in names.items() if count > 1] == []


def test_only_the_command_line_prints():
    printing = [m for m, path in MODULES.items() if re.search(r"\bprint\(", path.read_text())]
    assert {str(module.parent) for module in printing} == {"cli"}


def test_every_package_is_listed_for_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    assert sorted(listed) == sorted(".".join(("bitneuron", *Path(f).parts)) for f in FOLDERS)


def test_the_manual_shows_the_same_floors():
    page = (ROOT / "docs/architecture.md").read_text().partition("## Floors")[2]
    firsts = re.findall(r"^\| (`.*?`) \|", page, re.MULTILINE)
    assert [re.findall(r"`(.*?)`", cell) for cell in firsts] == FLOORS[-2::-1]
