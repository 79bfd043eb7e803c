"""A hash of the code that a job runs, so that editing the code reruns it and a comment does not."""

import ast
from functools import cache
from hashlib import sha256
from pathlib import Path

ROOT = Path(__file__).parents[2]
RESOURCES = (".html", ".js", ".css", ".yaml")


def _file(module: str) -> Path:
    return ROOT.joinpath(*module.split(".")).with_suffix(".py")


def _is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


@cache
def _parsed(module: str) -> tuple[bytes, set[str]]:
    """The module's own hash, and the modules of this package that it imports."""
    path = _file(module)
    tree, imports, own = ast.parse(path.read_bytes()), set(), sha256()
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            node.body = [statement for statement in node.body if not _is_docstring(statement)]
        elif isinstance(node, ast.Import):
            imports |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            imports |= {f"{node.module}", *(f"{node.module}.{a.name}" for a in node.names)}
        elif isinstance(node, ast.Constant) and str(node.value).endswith(RESOURCES):
            beside = path.parent / str(node.value)
            own.update(beside.read_bytes() if beside.is_file() else b"")
    own.update(ast.dump(tree).encode())
    ours = {name for name in imports if name.startswith("omoptwin.") and _file(name).is_file()}
    return own.digest(), ours


def code_hash(*modules: str) -> str:
    """Covers these modules, all of the package that they import, and the templates they name."""
    reached, waiting = set(), set(modules)
    while waiting:
        reached.add(module := waiting.pop())
        waiting |= _parsed(module)[1] - reached
    return sha256(b"".join(_parsed(module)[0] for module in sorted(reached))).hexdigest()[:16]
