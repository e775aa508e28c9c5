"""Pieces of Markdown that several reference pages are made of."""

import ast
import importlib
import inspect
import textwrap


def table(headings, rows):
    """Return a Markdown table."""
    lines = [headings, ["---"] * len(headings), *rows]
    cells = ([" ".join(cell.split()).replace("|", "\\|") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def described_in(module):
    """Return the docstring of the module with this name, without its first paragraph."""
    _, rest = inspect.getdoc(importlib.import_module(module)).split("\n\n", 1)
    return rest


def declared_fields(kind):
    """Yield the source lines of each public field that a class itself declares, with comments."""
    source = textwrap.dedent(inspect.getsource(kind))
    lines = [line.strip() for line in source.splitlines()]
    for node in ast.parse(source).body[0].body:
        is_member = isinstance(node, ast.Assign) and hasattr(kind, "__members__")
        is_field = isinstance(node, ast.AnnAssign) and node.target.id[0] != "_"
        if not (is_member or is_field):
            continue
        first = node.lineno - 1
        while lines[first - 1].startswith("#"):
            first -= 1
        yield from lines[first : node.lineno - 1]
        line = lines[node.lineno - 1]
        if isinstance(node.value, ast.Call):  # such a default tells a reader nothing
            line = line.replace(f" = {ast.get_source_segment(source, node.value)}", "")
        yield line


def code_block(lines):
    """Return lines of Python as a block that the manual's tests do not run."""
    return "```py\n" + "\n".join(lines) + "\n```"
