"""Runs one call of a tool file, and answers with what it returned, as text."""

from __future__ import annotations

import inspect
import json
import os
import sys
import typing
from enum import Enum
from types import ModuleType
from typing import Any

MAX_RESULT = 30 << 20  # as JSON; the pipe takes lines of 32 MB


def hints_of(owner: Any) -> dict[str, Any]:
    try:
        return typing.get_type_hints(owner)
    except (NameError, TypeError):  # a name that only type checkers import, or `|` before Python 3.10
        return {}


def converted(value: Any, hint: Any) -> Any:
    """Turns JSON into the Enum, Path, date, set or class that the function asks for."""
    kind, parts = typing.get_origin(hint) or hint, [part for part in typing.get_args(hint) if part not in (type(None), ...)]
    if kind is typing.Union or getattr(kind, "__name__", "") == "UnionType":
        return converted(value, parts[0]) if len(parts) == 1 else value
    if not isinstance(kind, type) or value is None:
        return value
    if isinstance(value, list):
        items = [converted(item, parts[0]) for item in value] if len(parts) == 1 else value
        return kind(items) if kind in (set, tuple) else items
    if isinstance(value, dict) and (hasattr(kind, "__dataclass_fields__") or hasattr(kind, "model_fields")):
        return kind(**arguments(kind, value))
    if hasattr(kind, "fromisoformat"):
        return kind.fromisoformat(value)
    make: Any = kind
    return make(value) if issubclass(kind, (Enum, os.PathLike)) else value


def arguments(function: Any, given: dict[str, Any]) -> dict[str, Any]:
    hints = hints_of(function)
    parameters = inspect.signature(function).parameters.values()
    absent = {p.name: None for p in parameters if p.default is p.empty and p.kind is not p.VAR_KEYWORD}
    return {**absent, **{name: converted(value, hints.get(name)) for name, value in given.items()}}


def encodable(value: Any) -> Any:
    if isinstance(value, (set, frozenset)) or inspect.isgenerator(value):
        return list(value)
    if isinstance(value, Enum):
        return value.value
    return vars(value) if hasattr(value, "__dataclass_fields__") or hasattr(value, "model_fields") else str(value)


def execute(path: str, source: str, args: dict[str, Any]) -> Any:
    sys.path.append(os.path.dirname(path))  # last, so that a tool named calendar.py hides nothing
    module = sys.modules["__tool__"] = ModuleType("__tool__")
    module.__file__ = path
    exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    result = module.execute(**arguments(module.execute, args))
    if inspect.iscoroutine(result):
        import asyncio

        return asyncio.run(result)
    return result


def main() -> None:
    call = globals()["call"]
    job = call(None)
    try:
        result = execute(job["path"], job["source"], job["args"])
        text = result if isinstance(result, str) else json.dumps(result, ensure_ascii=False, default=encodable)
    except Exception as error:
        import traceback

        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename != "<string>"]
        sys.exit("".join(traceback.format_list(frames) + traceback.format_exception_only(type(error), error)).rstrip())
    if len(json.dumps(text)) > MAX_RESULT:
        sys.exit("the result is larger than the limit of 30 MB; write it to a file")
    if result is not None:
        call(text)


main()
