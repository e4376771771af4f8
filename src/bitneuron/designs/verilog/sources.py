"""A user's Verilog files, copied under plain names for Yosys, which sees only its own folder."""

import re
from collections.abc import Iterable
from pathlib import Path

from bitneuron.support.files import read_bytes

SUFFIXES = (".v", ".sv")
LIBRARY = "library"
IDENTIFIER = r"[A-Za-z_][A-Za-z0-9_$]*"
MAX_VERILOG_BYTES = 16 << 20

_COMMENT = r"//[^\n]*|/\*.*?\*/"
_STRING = r'"((?:[^"\\\n]|\\.)*)"'


class SourceFiles:
    """`paths`, and the files that they refer to.

    Those are the files that a string names, for `include or $readmemh, and any `NAME.v` or
    `NAME.sv` beside a source that mentions NAME, in case it is a module or a package. `texts` and
    `originals` have each copy's contents and its user's path, and `given` the copies of `paths`.
    """

    def __init__(self, paths: Iterable[Path]) -> None:
        self.texts: dict[str, str] = {}
        self.originals: dict[str, str] = {}
        self._copies: dict[Path, str] = {}
        self._unread: list[Path] = []
        self.given = [self._copy(path, source=True) for path in paths]
        while self._unread:
            self._follow(self._unread.pop(0))

    def modules(self) -> list[str]:
        """The modules that the given files declare."""
        code = " ".join(_code(self.texts[name]) for name in self.given)
        return re.findall(rf"\bmodule\s+(?:automatic\s+|static\s+)?({IDENTIFIER})", code)

    def data(self, text: str, beside: Path) -> str:
        """The name of the copy of the file that `text` names, or `text` if it names none."""
        path = _file(text, beside)
        return text if path is None else self._copy(path, source=False)

    def _copy(self, path: Path, *, source: bool, name: str | None = None) -> str:
        if (known := self._copies.get(path.resolve())) is not None:
            return known
        text = read_bytes(path, limit=MAX_VERILOG_BYTES).decode("utf-8-sig", errors="replace")
        name = self._copies[path.resolve()] = name or f"file{len(self._copies)}.txt"
        if source and path.suffix == ".v":
            # `rand` and `bit` are common names in this field, and keywords of SystemVerilog.
            text = f'`begin_keywords "1364-2005" {text}\n`end_keywords\n'
        self.texts[name], self.originals[name] = text, str(path)
        self._unread.append(path)
        return name

    def _follow(self, path: Path) -> None:
        def renamed(token: re.Match[str]) -> str:
            return token[0] if token[1] is None else f'"{self.data(token[1], path)}"'

        name = self._copies[path.resolve()]
        self.texts[name] = re.sub(f"{_COMMENT}|{_STRING}", renamed, self.texts[name], flags=re.S)
        mentioned = set(re.findall(IDENTIFIER, _code(self.texts[name])))
        for other in sorted(path.parent.iterdir()):
            if other.suffix in SUFFIXES and other.stem in mentioned and other.is_file():
                self._copy(other, source=True, name=f"{LIBRARY}/{other.stem}.v")


def _code(text: str) -> str:
    return re.sub(f"{_COMMENT}|{_STRING}", " ", text, flags=re.S)


def _file(text: str, beside: Path) -> Path | None:
    """The file that a string names, from a source's folder or else from the working one."""
    if not re.fullmatch(r"[^\0]{1,200}\.\w+", text):
        return None
    return next((path for path in (beside.parent / text, Path(text)) if path.is_file()), None)
