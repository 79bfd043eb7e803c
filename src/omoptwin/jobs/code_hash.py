"""A hash of the code that a job runs, so that an edit reruns it and a comment does not."""

import ast
import json
import os
import sys
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

from omoptwin.jobs.places import OUTLINES

ROOT = Path(__file__).parents[2]
RESOURCES = (".html", ".js", ".css")


def _file(module: str) -> Path:
    return ROOT.joinpath(*module.split(".")).with_suffix(".py")


def _is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def _outline(source: bytes) -> dict[str, Any]:
    tree, imports, resources = ast.parse(source), [], []
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            node.body = [statement for statement in node.body if not _is_docstring(statement)]
        elif isinstance(node, ast.Import):
            imports += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            imports += [f"{node.module}", *(f"{node.module}.{alias.name}" for alias in node.names)]
        elif isinstance(node, ast.Constant) and str(node.value).endswith(RESOURCES):
            resources.append(node.value)
    ours = [name for name in imports if name.startswith("omoptwin.")]
    code = sha256(ast.dump(tree).encode()).hexdigest()
    return {"code": code, "imports": ours, "resources": resources}


@cache
def _module(name: str) -> tuple[bytes, set[str]]:
    """The module's own hash, and the modules of this package that it imports."""
    path = _file(name)
    source = path.read_bytes()
    # Parsing every module would add a second to each start, so outlines are kept.
    kept = OUTLINES / sha256(sys.version.encode() + source).hexdigest()
    if not kept.exists():
        OUTLINES.mkdir(parents=True, exist_ok=True)
        partial = kept.with_suffix(f".{os.getpid()}")
        partial.write_text(json.dumps(_outline(source)))
        partial.replace(kept)
    outline = json.loads(kept.read_text())
    beside = (path.parent / resource for resource in outline["resources"])
    own = outline["code"].encode() + b"".join(f.read_bytes() for f in beside if f.is_file())
    return own, {module for module in outline["imports"] if _file(module).is_file()}


def code_hash(*modules: str) -> str:
    """Covers these modules, all of the package that they import, and the templates they name."""
    reached, waiting = set(), set(modules)
    while waiting:
        reached.add(module := waiting.pop())
        waiting |= _module(module)[1] - reached
    return sha256(b"".join(_module(module)[0] for module in sorted(reached))).hexdigest()[:16]
