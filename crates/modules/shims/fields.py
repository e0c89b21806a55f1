"""Finds out from a handler's source which fields it can see, and whether it returns anything."""

import ast
import types

# With these, code can reach a variable without naming it.
PRYING = {"locals", "vars", "eval", "exec", "breakpoint", "_getframe", "currentframe", "f_locals"}
Function = ast.FunctionDef | ast.AsyncFunctionDef


def definition(handler: object, tree: ast.Module, path: str) -> Function | None:
    """None, unless it is a plain function at the top of this file."""
    if not isinstance(handler, types.FunctionType) or handler.__code__.co_filename != path:
        return None
    place = (handler.__code__.co_name, handler.__code__.co_firstlineno)
    functions = (node for node in tree.body if isinstance(node, Function))
    return next((each for each in functions if (each.name, each.lineno) == place), None)


def made_by(factory: Function | None) -> Function | None:
    """The handler, if the factory ends by defining and returning it, and has no other return."""
    match factory.body if factory else []:
        case [*before, ast.FunctionDef(decorator_list=[]) as made, ast.Return(ast.Name(name))]:
            others = (node for statement in before for node in ast.walk(statement))
            if name == made.name and not any(isinstance(node, ast.Return) for node in others):
                return made
    return None


def never_returns(function: Function | None) -> bool:
    giving = ast.Return | ast.Yield | ast.YieldFrom
    return function is not None and not any(isinstance(node, giving) for node in ast.walk(function))


def fields_used(function: Function | None) -> list[str] | None:
    """None, unless the event is only returned and used with keys that are spelled out."""
    named = [*function.args.posonlyargs, *function.args.args] if function else []
    return keys_of(named[0].arg, function) if function and named else None


def keys_of(event: str, function: Function) -> list[str] | None:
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
