"""The agent's tools: tools.NAME(argument=value) returns the result, parsed if it is JSON, or raises ToolError."""

from __future__ import annotations

import builtins
import json
import os
import sys
from types import ModuleType

TYPE_CHECKING = False  # importing typing would slow every run
if TYPE_CHECKING:
    from typing import Any

call = globals()["call"]
script_process = os.getpid()
workspace = os.getcwd()
catalogue: dict[str, Any] = {}


class ToolError(Exception):
    """The tool failed, or was not allowed to run."""

    __module__ = "tools"


def ask(request: object) -> Any:
    if os.getpid() != script_process:  # processes would take each other's answers from the one pipe
        raise ToolError("tools cannot be called from a child process; use a loop or threads")
    return call(request)


def parsed(text: str) -> object:
    """Leaves as text a scalar that parsing would change, such as the version 1.10."""
    try:
        value = json.loads(text)
    except ValueError:
        return text
    exact = isinstance(value, (dict, list)) or json.dumps(value, ensure_ascii=False) == text
    return value if exact and text not in ("NaN", "Infinity", "-Infinity") else text


class Tool:
    def __init__(self, name: str) -> None:
        self.__name__, self.__doc__ = name, catalogue[name]["help"]

    def __call__(self, /, *values: object, **args: object) -> object:
        return parsed(self.text(*values, **args))

    def text(self, /, *values: object, **args: object) -> str:
        """Calls the tool, and leaves its result unparsed."""
        names = [name for name in catalogue[self.__name__]["required"] or [] if name not in args]
        if len(values) > len(names):
            raise TypeError(f"give the arguments of {self.__name__} by name. {self.__doc__}")
        args.update(zip(names, values))
        args = {name: os.fspath(value) if isinstance(value, os.PathLike) else value for name, value in args.items()}
        answer = ask({"name": self.__name__, "args": args})
        if answer["stop"]:
            sys.exit(0)
        if answer["failed"]:
            raise ToolError(answer["text"])
        return str(answer["text"])


class Tools(ModuleType):
    """A workspace may have a `tools` of its own. Its names and submodules stay within reach."""

    ToolError = ToolError
    __path__ = [os.path.join(workspace, "tools")]

    def __dir__(self) -> list[str]:
        catalogue.update(catalogue or ask({}))
        return sorted(catalogue)

    def __getattr__(self, name: str) -> object:
        if name.startswith("__"):
            raise AttributeError(name)
        for known in [name, *dir(self)]:
            if known in catalogue and name in (known, known.replace("-", "_")):
                return Tool(known)
        load_own_module(self)
        if name not in vars(self):
            raise AttributeError(f"there is no tool {name!r}. The tools are: {', '.join(dir(self))}")
        return vars(self)[name]


def load_own_module(module: ModuleType) -> None:
    for path in (os.path.join(workspace, "tools", "__init__.py"), os.path.join(workspace, "tools.py")):
        if "__file__" not in vars(module) and os.path.isfile(path):
            module.__file__ = path
            with open(path, "rb") as source:
                exec(compile(source.read(), path, "exec", dont_inherit=True), vars(module))


def memory_set(key: str, value: object) -> None:
    """Small models take [MEMORY SET] for a function, and no correction stops them. They must see the value, too."""
    text = json.dumps(value, ensure_ascii=False, default=str) if isinstance(value, (dict, list)) else str(value)
    print(sys.modules["tools"].memory_set(key, text), "=", text)


sys.modules["tools"] = Tools("tools", __doc__)
vars(builtins)["memory_set"] = memory_set
