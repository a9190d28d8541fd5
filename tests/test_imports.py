"""Tests that the import graph is acyclic and layered, and that class names are unique."""

import ast
from collections import defaultdict
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from itertools import zip_longest
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): ast.parse(path.read_bytes())
    for package in ("autograd_core", "nn")
    for path in (ROOT / package).rglob("*.py")
}

# `Value` and `Module` have convenience methods, such as `model.save`, whose implementations depend
# on the class. Only `FACADE_MODULES` may import a higher layer, and only inside a function or
# under `TYPE_CHECKING`.
FACADE_MODULES = {"autograd_core.methods", "nn.models.shortcuts"}

# Each entry is (package prefix, layers from lowest to highest). No layer imports a higher layer.
LAYERS = [
    ("", "autograd_core nn"),
    ("autograd_core.", "value ops autodiff compiler view engine_check cli"),
    ("autograd_core.compiler.", "errors ir tracing guards dispatcher"),
    ("autograd_core.compiler.", "ir backends microkernels planning runtime dispatcher"),
    ("autograd_core.view.", "model diagrams explanation"),
    ("nn.", "optim models diagnostics training view"),
]

# Forbidden (importer, imported) pairs that `LAYERS` alone would allow.
FORBIDDEN_IMPORTS = [
    ("autograd_core.view", "autograd_core.compiler"),
    ("autograd_core.engine_check", "autograd_core.compiler"),
]


def resolve_module(name):
    """Return the key in `MODULES` that defines the dotted `name`, or None if `name` is external."""
    for candidate in (name, f"{name}.__init__"):
        if candidate in MODULES:
            return candidate
    return resolve_module(name.rpartition(".")[0]) if "." in name else None


def find_imports(module):
    """Return the set of project modules that `module` imports.

    Deferred imports are included unless `module` is in `FACADE_MODULES`.
    """
    tree = MODULES[module]
    imported_names = []
    for node in tree.body if module in FACADE_MODULES else ast.walk(tree):
        if isinstance(node, ast.Import):
            imported_names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base_module = resolve_name(
                "." * node.level + (node.module or ""), module.rpartition(".")[0]
            )
            imported_names += [f"{base_module}.{alias.name}" for alias in node.names]
    return set(filter(None, map(resolve_module, imported_names)))


def find_modules(name):
    """Return the set of keys in `MODULES` that are the module `name` or in the package `name`."""
    modules = {module for module in MODULES if f"{module}.".startswith(f"{name}.")}
    assert modules, f"{name} does not exist"
    return modules


def find_imports_between(importer, imported):
    imported_modules = find_modules(imported)
    return [(x, y) for x in find_modules(importer) for y in find_imports(x) & imported_modules]


def test_modules_and_packages_have_no_import_cycle():
    dependencies = defaultdict(set)
    for module in MODULES:
        for imported in find_imports(module):
            # Add the edge between the children of the two modules' lowest common ancestor package.
            source, target = module.split("."), imported.split(".")
            depth = next(i for i, (x, y) in enumerate(zip_longest(source, target)) if x != y) + 1
            dependencies[".".join(source[:depth])].add(".".join(target[:depth]))
    order = list(TopologicalSorter(dependencies).static_order())  # raises CycleError
    assert order.index("autograd_core") < order.index("nn")
    assert order.index("autograd_core.value") < order.index("autograd_core.ops")


@pytest.mark.parametrize(("prefix", "layer_names"), LAYERS)
def test_layer_imports_no_higher_layer(prefix, layer_names):
    layers = [prefix + name for name in layer_names.split()]
    for index, layer in enumerate(layers):
        for higher_layer in layers[index + 1 :]:
            assert find_imports_between(layer, higher_layer) == []


@pytest.mark.parametrize(("importer", "imported"), FORBIDDEN_IMPORTS)
def test_forbidden_import_is_absent(importer, imported):
    assert find_imports_between(importer, imported) == []


@pytest.mark.parametrize(
    ("package", "allowed_importers"),
    [("compiler", {"__init__"}), ("view", {"__init__", "engine_check", "cli"})],
)
def test_core_imports_neither_compiler_nor_view(package, allowed_importers):
    imports = find_imports_between("autograd_core", f"autograd_core.{package}")
    importers = {importer.split(".")[1] for importer, _ in imports}
    assert importers <= {package, *allowed_importers}


def test_only_backends_package_imports_llvm_backend():
    imports = find_imports_between("autograd_core", "autograd_core.compiler.backends.llvm")
    assert {importer.split(".")[2] for importer, _ in imports} == {"backends"}


def test_class_names_are_unique():
    modules_by_class_name = defaultdict(list)
    for module, tree in MODULES.items():
        for node in tree.body:
            if isinstance(node, ast.ClassDef):
                modules_by_class_name[node.name.lstrip("_")].append(module)
    assert {
        name: modules for name, modules in modules_by_class_name.items() if len(modules) > 1
    } == {}
