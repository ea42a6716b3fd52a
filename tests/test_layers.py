"""Imports point one way: cli, service, the features, the base, the core."""

import ast

from support import ROOT

PACKAGE = ROOT / "python" / "wmrs"
FEATURES = {
    "commitment": set(),
    "compat": {"embed"},
    "diffusion": set(),
    "embed": set(),
    "engines": {"scan"},
    "evaluate": {"diffusion", "generate", "scan"},
    "generate": {"diffusion", "embed"},
    "identify": set(),
    "lexical": set(),
    "scan": {"lexical"},
    "signed": set(),
    "zero": set(),
}
MAY_USE = FEATURES | {
    "service": {*FEATURES},
    "cli": {*FEATURES, "service"},
    "__main__": {"cli"},
}


def imported_names(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (it.name for it in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{it.name}" for it in node.names)


def test_no_module_imports_from_a_layer_above_it():
    faults = []
    for path in PACKAGE.rglob("*.py"):
        own = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        assert own in MAY_USE or own.startswith("_") or own == "peers", f"place {own} in a layer"
        used = {it.split(".")[1] for it in imported_names(path) if it.startswith("wmrs.")}
        above = (used & MAY_USE.keys()) - MAY_USE.get(own, set()) - {own}
        faults += [f"{path.relative_to(PACKAGE)} imports {it}" for it in above]
    assert not faults
