"""Finds out from a handler's source whether it can see more than a few fields of its event."""

import ast
import types

# With these, code can reach a variable without naming it.
PRYING = {"locals", "vars", "eval", "exec", "breakpoint", "_getframe", "currentframe", "f_locals"}
FUNCTIONS = ast.FunctionDef | ast.AsyncFunctionDef


def fields_used(handler: object, tree: ast.Module, path: str) -> list[str] | None:
    """None, unless the event is only returned and used with keys that are spelled out."""
    if not isinstance(handler, types.FunctionType) or handler.__code__.co_filename != path:
        return None
    code = handler.__code__
    place = (code.co_name, code.co_firstlineno)
    for function in tree.body:
        if isinstance(function, FUNCTIONS) and (function.name, function.lineno) == place:
            return keys_of(code.co_varnames[0], function) if code.co_argcount else None
    return None


def keys_of(event: str, function: ast.FunctionDef | ast.AsyncFunctionDef) -> list[str] | None:
    nodes = [node for statement in function.body for node in ast.walk(statement)]
    keys, harmless = set(), set()
    for node in nodes:
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                return None
            case ast.Name(id=name) | ast.Attribute(attr=name) if name in PRYING:
                return None
            case ast.Return(value=value):
                harmless |= returned(value)
            case (
                ast.Subscript(ast.Name() as owner, ast.Constant(key), ast.Load() | ast.Store())
                | ast.Call(ast.Attribute(ast.Name() as owner, "get"), [ast.Constant(key), *_])
                | ast.Compare(ast.Constant(key), [ast.In() | ast.NotIn()], [ast.Name() as owner])
            ) if owner.id == event and isinstance(key, str) and key.isprintable():
                keys.add(key)
                harmless.add(owner)
    uses = {node for node in nodes if isinstance(node, ast.Name) and node.id == event}
    return sorted(keys) if uses <= harmless else None


def returned(value: ast.expr | None) -> set[ast.Name]:
    if isinstance(value, ast.IfExp):
        return returned(value.body) | returned(value.orelse)
    return {value} if isinstance(value, ast.Name) else set()
