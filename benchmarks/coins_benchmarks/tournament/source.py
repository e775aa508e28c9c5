"""A user's function as text, which changes when the way that it plays may have."""

import inspect
from functools import partial
from types import CellType, CodeType, FunctionType
from typing import Any


def source_of(function: Any) -> str:
    """Its source, then the constants and the functions of its own module that it names.

    Lists, dicts and other objects are left out: they may be caches, which differ from run to run.
    """
    parts, seen, todo = [], set(), [function]
    while todo:
        match value := todo.pop():
            case partial():
                todo += [*value.args, *value.keywords.values(), value.func]
            case FunctionType() if value in seen:
                pass
            case FunctionType():
                seen.add(value)
                parts.append(_text(value.__code__))
                todo += _named_by(value)
            case int() | float() | str():
                parts.append(repr(value))
            case tuple():
                todo += value
            case _ if callable(value) and (inner := inspect.unwrap(value)) is not value:
                todo.append(inner)
            case _ if value is function:  # a method, or an object that can be called
                todo.append(getattr(value, "__func__", type(value).__call__))
    return "\n".join(parts)


def _text(code: CodeType) -> str:
    try:
        return inspect.getsource(code)
    except OSError:  # typed at a prompt
        constants = [_text(c) if isinstance(c, CodeType) else c for c in code.co_consts]
        return repr((code.co_code, code.co_names, constants))


def _named_by(function: FunctionType) -> list[Any]:
    def is_ours(value: Any) -> bool:
        return not isinstance(value, FunctionType) or value.__module__ == function.__module__

    scope = function.__globals__
    named = [scope[name] for name in sorted(_names(function.__code__)) if name in scope]
    empty = CellType()
    enclosed = [cell.cell_contents for cell in function.__closure__ or () if cell != empty]
    return [*filter(is_ours, named), *enclosed, function.__defaults__]


def _names(code: CodeType) -> set[str]:
    inner = (_names(each) for each in code.co_consts if isinstance(each, CodeType))
    return set(code.co_names).union(*inner)
