import re
from pathlib import Path

ROOT = Path(__file__).parent.parent


def modules(*folders):
    return [path for folder in folders for path in (ROOT / folder).rglob("*.py")]


def test_only_the_command_line_prints():
    source = modules("src", "hdl", "sim", "boards")
    printing = [path for path in source if re.search(r"\bprint\(", path.read_text())]
    assert {path.parent.name for path in printing} == {"cli"}


def test_no_test_imports_the_benchmarks():
    imports = re.compile(r"^(from|import) benchmarks\b", re.MULTILINE)
    assert [path.name for path in modules("tests") if imports.search(path.read_text())] == []
