"""Filling in the Jinja templates beside this file."""

from importlib.resources import files

from jinja2 import Environment, StrictUndefined


def c_string(text: str) -> str:
    """A string literal of C or Verilog. All but letters, digits and spaces is escaped, as UTF-8."""
    letters = (
        chr(byte) if bytes([byte]).isalnum() or byte in b" _-.,[]" else f"\\{byte:03o}"
        for byte in text.encode(errors="replace")
    )
    return '"' + "".join(letters) + '"'


def render(template: str, **names: object) -> str:
    """The text of `<template>.jinja`, given `names`."""
    environment = Environment(
        undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True, keep_trailing_newline=True
    )
    environment.filters["c_string"] = c_string
    source = files(__package__).joinpath(f"{template}.jinja").read_text("utf-8")
    return environment.from_string(source).render(**names)
