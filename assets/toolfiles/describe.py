"""Reads tool files without running them, and answers with each one's schema or its first problem."""

from __future__ import annotations

import ast
import importlib.util
import inspect
import json
import re
import sys
from typing import Any

KINDS = {
    "string": "str Path date datetime",
    "integer": "int",
    "number": "float",
    "boolean": "bool",
    "null": "None",
    "array": "list List Sequence Iterable set Set tuple Tuple",
    "object": "dict Dict Mapping",
}
SETTINGS = {
    "description": "a string",
    "label": "a string",
    "network": "True or False",
    "env": "a list of names",
    "timeout_seconds": "a number above 0",
}


class Problem(Exception):
    def __init__(self, node: ast.AST | None, text: str, passing: bool = False) -> None:
        super().__init__(f"line {getattr(node, 'lineno', 1)}: {text}")
        self.passing = passing


def name_of(node: ast.AST) -> str:
    """Gives `Path` for pathlib.Path too, and `list` for list[int]."""
    if isinstance(node, ast.Subscript):
        return name_of(node.value)
    if isinstance(node, ast.Constant) and node.value is None:
        return "None"
    return str(getattr(node, "attr", getattr(node, "id", "")))


def literal(node: ast.expr | None) -> Any:
    """Gives None for whatever is not a constant that JSON can hold."""
    try:
        return node and json.loads(json.dumps(ast.literal_eval(node), allow_nan=False))
    except (ValueError, TypeError):
        return None


def definitions(body: list[ast.stmt]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for node in body:
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
            found[node.name] = node
        elif isinstance(node, ast.Assign):
            found.update((name_of(target), node.value) for target in node.targets)
        elif isinstance(node, ast.AnnAssign) and node.value:
            found[name_of(node.target)] = node.value
    return found


def schema_of(node: ast.AST | None, scope: dict[str, Any]) -> dict[str, Any]:
    """A type that is not known here takes any value."""
    if node is None:
        return {}
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return schema_of(ast.parse(node.value, mode="eval").body, scope)
    if isinstance(node, ast.BinOp):
        return union([schema_of(node.left, scope), schema_of(node.right, scope)])
    if isinstance(node, ast.ClassDef):
        return class_schema(node, scope)
    name, parts = name_of(node), parts_of(node)
    if name in scope:  # leaving it out ends a type that refers to itself
        return schema_of(scope[name], {other: value for other, value in scope.items() if other != name})
    if name == "Literal":
        return choices([literal(part) for part in parts])
    if name in ("Optional", "Union", "NotRequired", "Required"):
        return union([schema_of(part, scope) for part in parts])
    if name == "Annotated":
        schema, note = schema_of(parts[0], scope), literal(parts[-1])
        return {**schema, "description": note} if isinstance(note, str) else schema
    kind = next((kind for kind, names in KINDS.items() if name in names.split()), None)
    if kind == "array":
        items = [schema_of(part, scope) for part in parts if getattr(part, "value", None) is not ...]
        return {"type": kind, "items": union(items)}
    return {"type": kind} if kind else {}


def parts_of(node: ast.AST) -> list[ast.expr]:
    if not isinstance(node, ast.Subscript):
        return []
    inside = node.slice
    if sys.version_info < (3, 9):
        inside = inside.value
    return inside.elts if isinstance(inside, ast.Tuple) else [inside]


def choices(values: list[Any]) -> dict[str, Any]:
    if None in values or not values:
        return {}
    return {"type": "string", "enum": values} if all(isinstance(value, str) for value in values) else {"enum": values}


def union(schemas: list[dict[str, Any]]) -> dict[str, Any]:
    """Leaves None out: an argument that may be None is one that may be absent."""
    schemas = [schema for schema in schemas if schema != {"type": "null"}]
    if schemas and all(schema == schemas[0] for schema in schemas):
        return schemas[0]
    if not schemas or not all("type" in schema for schema in schemas):
        return {}
    kinds = [schema["type"] if isinstance(schema["type"], list) else [schema["type"]] for schema in schemas]
    return {"type": sorted(set(sum(kinds, [])))}


def may_be_absent(node: ast.AST | None) -> bool:
    if isinstance(node, ast.BinOp):
        return may_be_absent(node.left) or may_be_absent(node.right)
    if node and name_of(node) in ("Union", "Annotated"):
        return any(map(may_be_absent, parts_of(node)))
    return node is not None and name_of(node) in ("None", "Optional", "NotRequired")


def class_schema(node: ast.ClassDef, scope: dict[str, Any]) -> dict[str, Any]:
    bases = [name_of(base) for base in node.bases]
    if any(base.endswith("Enum") for base in bases):
        return choices([literal(value) for value in definitions(node.body).values() if isinstance(value, ast.expr)])
    if set(bases) - {"TypedDict", "BaseModel"} or node.keywords:
        return {"type": "object"}  # not all of its fields can be seen here
    fields = [(name_of(field.target), field.annotation, field.value) for field in node.body if isinstance(field, ast.AnnAssign)]
    return object_schema(fields, ast.get_docstring(node) or "", scope)


def object_schema(fields: list[Any], docstring: str, scope: dict[str, Any]) -> dict[str, Any]:
    properties, required = {}, []
    for name, annotation, default in fields:
        properties[name] = schema = dict(schema_of(annotation, scope))
        if literal(default) is not None:
            schema["default"] = literal(default)
        if help_for(name, docstring):
            schema["description"] = help_for(name, docstring)
        if default is None and not may_be_absent(annotation):
            required.append(name)
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def help_for(name: str, docstring: str) -> str:
    """Knows the styles of NumPy, Sphinx and Google, in that order."""
    more = r"(?:\n\1[ \t]+\S.*)"
    styles = (rf"{name} :.*({more}+)", rf":param (?:[^:\n]+ )?{name}:(.*{more}*)", rf"(?:[-*] )?{name} ?(?:\(.*?\))?:(.*{more}*)")
    for style in styles:
        if match := re.search(rf"^([ \t]*){style}", docstring, re.MULTILINE):
            return " ".join(match[2].split())
    return ""


def parameters(execute: Any, scope: dict[str, Any]) -> dict[str, Any]:
    args = execute.args
    if args.posonlyargs or args.vararg:
        raise Problem(execute, "execute gets its arguments by name, so it cannot have / or *args")
    defaults = [None] * (len(args.args) - len(args.defaults)) + args.defaults + args.kw_defaults
    fields = [(arg.arg, arg.annotation, defaults[i]) for i, arg in enumerate(args.args + args.kwonlyargs)]
    return {**object_schema(fields, ast.get_docstring(execute) or "", scope), "additionalProperties": bool(args.kwarg)}


def setting(name: str, node: ast.expr) -> Any:
    value = literal(node)
    fits = {
        "network": isinstance(value, bool),
        "env": isinstance(value, list) and all(isinstance(item, str) for item in value),
        "timeout_seconds": type(value) in (int, float) and value > 0,
    }
    if not fits.get(name, isinstance(value, str)):
        raise Problem(node, f"{name} must be {SETTINGS[name]}, written out and not computed")
    return inspect.cleandoc(value) if isinstance(value, str) else value


def check_imports(tree: ast.Module) -> None:
    for node in tree.body:
        modules = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        if isinstance(node, ast.ImportFrom):
            if node.level or not node.module:
                raise Problem(node, "a tool file is not in a package; import its neighbours without the dot")
            modules = [node.module]
        for module in (module.partition(".")[0] for module in modules):
            if module not in sys.modules and not importlib.util.find_spec(module):
                raise Problem(node, f"no module named {module}; install it with {sys.executable} -m pip install", passing=True)


def describe(source: str) -> dict[str, Any]:
    tree = ast.parse(source)
    compile(tree, "tool", "exec", dont_inherit=True)  # finds what parsing alone does not, such as a stray return
    scope = definitions(tree.body)
    execute = scope.get("execute")
    if not isinstance(execute, (ast.FunctionDef, ast.AsyncFunctionDef)):
        raise Problem(execute, "there is no `def execute(...)`; if this is not a tool, start its name with _")
    spec = {name: setting(name, scope[name]) for name in SETTINGS if name in scope}
    if not spec.get("description"):
        raise Problem(execute, 'there is no description; add description = "what it does" above execute')
    check_imports(tree)
    return {**spec, "parameters": parameters(execute, scope)}


def reading(source: str) -> dict[str, Any]:
    try:
        return {"spec": describe(source)}
    except Problem as problem:
        return {"problem": str(problem), "passing": problem.passing}
    except SyntaxError as error:
        return {"problem": f"line {error.lineno or 1}: {error.msg}"}
    except Exception as error:  # one file must not cost the others
        return {"problem": f"it cannot be read: {error!r}"}


call = globals()["call"]
job = call(None)
sys.path.append(job["folder"])
call({key: reading(source) for key, source in job["sources"].items()})
