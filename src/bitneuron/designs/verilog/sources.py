"""A user's Verilog files, and the copy of them that Yosys reads.

Yosys runs in a sandbox, and its result is cached. So it is given a copy of every file that the
sources could refer to, in the same layout. What it cannot see cannot make a cached result stale.
"""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from bitneuron.support.errors import BitneuronError
from bitneuron.support.files import read_bytes

type Parameter = int | float | str
type Place = tuple[str, int]
"""A file and a line."""

SUFFIXES = (".v", ".sv")
MAX_VERILOG_BYTES = 16 << 20
TREE = "sources"
"""The folder of the copies."""
_MAX_NAME = 255
_AS_VERILOG_2005 = '`begin_keywords "1364-2005" {}\n`end_keywords\n'
"""`rand` and `bit` are common names in this field, and keywords only of SystemVerilog. A file that
is included has the keywords of the file that includes it."""


@dataclass(frozen=True)
class VerilogSource:
    """The module `module` of `files`, or their only top-level one.

    The folders in `include`, and those of the files, are searched for includes and for modules.
    """

    files: tuple[Path, ...]
    module: str | None = None
    include: tuple[Path, ...] = ()
    defines: Mapping[str, Parameter] = field(default_factory=dict)
    parameters: Mapping[str, Parameter] = field(default_factory=dict)


class SourceTree:
    """The files of `source` and all that they may need, which can be more than they do need.

    That is each file whose name stands in quotes, as for `include and $readmemh, and each `NAME.v`
    or `NAME.sv` in the searched folders if a source has the word NAME. `texts` has each copy's
    contents, and `originals` the user's path for it.
    """

    def __init__(self, source: VerilogSource) -> None:
        for folder in source.include:
            if not folder.is_dir():
                raise BitneuronError(f"cannot search {folder}: there is no such folder")
        self.folders = list(dict.fromkeys([*(x.parent for x in source.files), *source.include]))
        self._found: dict[Path, tuple[Path, str]] = {}
        self._quoted: set[Path] = set()
        self._ancestors = [_absolute(folder) for folder in self.folders]
        for path in source.files:
            self._add(path, path)
        self._library = [
            path
            for folder in self.folders
            for path in sorted(folder.iterdir())
            if path.suffix in SUFFIXES and path.is_file()
        ]
        for value in (*source.parameters.values(), *source.defines.values()):
            self._follow(str(value), self.folders[0])
        followed = 0
        while unread := list(self._found.items())[followed:]:
            followed += len(unread)
            for place, (_, text) in unread:
                self._follow(text, place.parent)
        self._quoted -= set(map(_absolute, source.files))
        self._root = os.path.commonpath([*self._ancestors, *(x.parent for x in self._found)])
        self.texts = {self.copy_of(place): text for place, (_, text) in self._found.items()}
        for place in self._found.keys() - self._quoted:
            if place.suffix == ".v":
                self.texts[self.copy_of(place)] = _AS_VERILOG_2005.format(self._found[place][1])
        self.originals = {self.copy_of(x): str(path) for x, (path, _) in self._found.items()}

    def copy_of(self, path: Path) -> str:
        """Where Yosys finds one of the files or folders."""
        return str(PurePosixPath(TREE, *_absolute(path).relative_to(self._root).parts))

    def as_parameter(self, text: str) -> str:
        """A parameter's text, with the path of a file turned into that of its copy."""
        return next((self.copy_of(place) for place, _ in self._named(text, self.folders[0])), text)

    def lines_with(self, *words: str) -> Iterator[Place]:
        """Each line that has all of `words`."""
        for copy, text in self.texts.items():
            if all(word in text for word in words):
                for number, line in enumerate(text.split("\n"), 1):
                    if all(word in line for word in words):
                        yield self.originals[copy], number

    def _add(self, place: Path, path: Path) -> None:
        """Copy the file `path`, as if it were at `place`."""
        if _absolute(place) not in self._found:
            text = read_bytes(path, limit=MAX_VERILOG_BYTES).decode("utf-8-sig", errors="replace")
            self._found[_absolute(place)] = Path(os.path.normpath(path)), text

    def _follow(self, text: str, folder: Path) -> None:
        for path in self._library:
            if path.stem in text:
                self._add(path, path)
        for quoted in dict.fromkeys(text.split('"')):
            for place, path in self._named(quoted, folder):
                self._add(place, path)
                self._quoted.add(_absolute(place))
                climbed = [".."] * Path(quoted).parts.count("..")
                self._ancestors += [
                    _absolute(x.joinpath(*climbed)) for x in (folder, *self.folders)
                ]

    def _named(self, text: str, folder: Path) -> list[tuple[Path, Path]]:
        """The place and the path of each file that `text` could name in a source in `folder`."""
        if len(text) > _MAX_NAME or not text.isprintable():
            return []
        paths = [each / text for each in (*self.folders, folder)]
        if found := [(path, path) for path in paths if path.is_file()]:
            return found
        # A simulator would also look in the working folder.
        return [(folder / text, Path(text))] if Path(text).is_file() else []


def _absolute(path: Path) -> Path:
    """Links are not followed, so that a linked file stays beside the others in its folder."""
    return Path(os.path.normpath(path.absolute()))
