"""Jinja for templates that may come from anyone.

Jinja's own sandbox keeps a template away from Python's insides, but lets it loop for ever or fill
the memory. Here every value that a template makes is charged to a limit on work, and no single step
can make a value that is more than a thousand times the size of the last.
"""

import json
from collections.abc import Collection, Iterator, Mapping, Sized
from typing import Any

from jinja2 import StrictUndefined, Template, meta, nodes, pass_context
from jinja2.exceptions import TemplateError, TemplateSyntaxError
from jinja2.runtime import Context, LoopContext
from jinja2.sandbox import SandboxedEnvironment, safe_range
from jinja2.visitor import NodeTransformer

from coins_env.support.errors import unknown

MAX_CHARACTERS = 200_000  # of a text or any value on the way, such as the longest `beatLog`
_MAX_WORK = 2_000_000  # in characters; the last beat of the longest game needs under a third
_STEP = 20  # what making any value costs, however short
_MAX_ARGUMENT = 1000
_WORK_LEFT = "work left"  # no template can spell this name
_LOOP_FIELDS = {name for name in dir(LoopContext) if not name.startswith("_")}
_MAKERS = (nodes.Filter, nodes.Call, nodes.Concat, nodes.BinExpr, nodes.List, nodes.Dict)


@pass_context
def _charge_work(context: Context, value: Any, steps_each: int = 0) -> Any:
    """Charge a value's size to the template's limit on work, and return the value.

    For a loop over the value, the charge is `steps_each` for each item.
    """
    if isinstance(value, Iterator | range):
        value = list(value)
    size = len(value) if steps_each else len(str(value))
    if size > MAX_CHARACTERS:
        raise TemplateError(f"it makes a text of over {MAX_CHARACTERS:,} characters")
    context[_WORK_LEFT][0] -= _STEP + size * (steps_each or 1)
    if context[_WORK_LEFT][0] < 0:
        raise TemplateError("it loops or writes far too much")
    return value


def _check_small(value: Any) -> Any:
    """Return a width, count or separator, unless it is large enough to blow up a text."""
    size = len(value) if isinstance(value, Sized) else value
    if isinstance(size, int) and abs(size) > _MAX_ARGUMENT:
        raise TemplateError(f"a count, power or filter's argument is over {_MAX_ARGUMENT}")
    return value


def _apply_filter(name: str, node: nodes.Expr, *arguments: nodes.Expr) -> nodes.Filter:
    """Return the syntax tree of `node | name(arguments)`."""
    return nodes.Filter(node, name, list(arguments), [], None, None, lineno=node.lineno)


class _WorkLimiter(NodeTransformer):
    """Rewrites a template so that each value that it makes is charged to its limit on work."""

    def generic_visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        """Refuse a node that is not allowed, and make loops and output count their work."""
        node = super().generic_visit(node)
        match node:
            case nodes.Extends() | nodes.Include() | nodes.Import() | nodes.FromImport():
                raise TemplateError("it may not read other files")
            case nodes.For(recursive=True):
                raise TemplateError("a loop may not be recursive")
            case nodes.For():
                steps = sum(1 for _ in node.find_all(nodes.Node))
                node.iter = _apply_filter("charge_work", node.iter, nodes.Const(steps))  # type: ignore[arg-type]
            case nodes.Output():
                node.nodes = [_apply_filter("charge_work", part) for part in node.nodes]
            case nodes.Filter():
                if node.dyn_args or node.dyn_kwargs:
                    raise TemplateError("a filter's arguments must be written out")
                node.args = [_apply_filter("check_small", argument) for argument in node.args]
                for keyword in node.kwargs:
                    keyword.value = _apply_filter("check_small", keyword.value)
            case nodes.Tuple(ctx="load"):
                return _apply_filter("charge_work", node)
        return _apply_filter("charge_work", node) if isinstance(node, _MAKERS) else node


class _Sandbox(SandboxedEnvironment):
    intercepted_binops = frozenset({"*", "**", "%"})

    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        """Allow only the attributes of `loop`, so that no method such as `ljust` is reached."""
        return isinstance(obj, LoopContext) and attr in _LOOP_FIELDS

    def wrap_str_format(self, value: Any) -> None:
        """Turn off Jinja's special case for `str.format`, which would pass the test above."""

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        """Apply `*`, `**` or `%`, unless the result could be huge."""
        if operator == "%" and isinstance(left, str):
            raise TemplateError("% is only for numbers")
        if operator == "**" or isinstance(left, Sized) or isinstance(right, Sized):
            _check_small(left)
            _check_small(right)
        return super().call_binop(context, operator, left, right)


_sandbox = _Sandbox(
    undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True, optimized=False
)
_sandbox.globals = {"range": safe_range}
# The widths in a format are out of `_check_small`'s sight, and a prompt must not depend on chance.
del _sandbox.filters["format"], _sandbox.filters["random"]
_sandbox.filters |= {
    "charge_work": _charge_work,
    "check_small": _check_small,
    # Jinja's own is for HTML.
    "tojson": lambda value, indent=None: json.dumps(value, ensure_ascii=False, indent=indent),
}


def compile_template(source: str, variables: Collection[str], keys: Collection[str]) -> Template:
    """Compile a template in which every branch uses only `variables`, and `keys` after a dot."""
    tree = _sandbox.parse(source)
    # Jinja lets an unknown filter or test pass until its branch is taken.
    for used in tree.find_all((nodes.Filter, nodes.Test)):
        kind = type(used).__name__.lower()
        if used.name not in (_sandbox.filters if kind == "filter" else _sandbox.tests):
            raise TemplateSyntaxError(f"No {kind} named {used.name!r}", used.lineno)
    for call in tree.find_all(nodes.Call):
        if isinstance(call.node, nodes.Getattr) and call.node.attr not in _LOOP_FIELDS:
            method = call.node.attr
            instead = f"write | {method}" if method in _sandbox.filters else "use a filter"
            raise TemplateError(f"it may not call a method such as .{method}(): {instead}")
    fields = {*keys, *_LOOP_FIELDS, *(pair.key.as_const() for pair in tree.find_all(nodes.Pair))}
    tree = _WorkLimiter().visit(tree).set_environment(_sandbox)
    for name in sorted(meta.find_undeclared_variables(tree) - set(variables)):
        raise unknown("name", name, sorted(variables))
    for dotted in tree.find_all(nodes.Getattr):
        if dotted.attr not in fields:
            raise unknown("field", dotted.attr, sorted(keys))
    return _sandbox.from_string(tree)


def variables_in(source: str) -> set[str]:
    """Return the variables that a template reads, and does not set itself."""
    return meta.find_undeclared_variables(_sandbox.parse(source))


def render(template: Template, variables: Mapping[str, Any]) -> str:
    """Render a template within the limits on work and on length."""
    text = template.render({**variables, _WORK_LEFT: [_MAX_WORK]})
    if len(text) > MAX_CHARACTERS:
        raise TemplateError(f"it makes a text of over {MAX_CHARACTERS:,} characters")
    return text
