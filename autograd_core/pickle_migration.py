"""Migration of stored pickles that refer to a module by a former name.

A pickle records the defining module of each function that it holds. A pickled model may hold any
public function, such as `data`, or the result of a transform, such as `jit(f)`.
"""

import sys
from collections.abc import Iterable
from functools import partial
from types import ModuleType

# The former modules of this package's public names, each preceded by its former parent package.
FORMER_MODULES = (
    "autograd_core.calculus",
    "autograd_core.calculus.check",
    "autograd_core.calculus.derivatives",
    "autograd_core.calculus.structure",
    "autograd_core.calculus.sweeps",
    "autograd_core.compiler.many_rows",
    "autograd_core.compiler.one_call",
    "autograd_core.compiler.trace",
    "autograd_core.compiler.trace.errors",
    "autograd_core.view.chains",
    "autograd_core.view.drawing",
    "autograd_core.view.marking",
    "autograd_core.view.steps",
    "autograd_core.view.symbolic",
)


def register_module_aliases(module_names: Iterable[str], namespace: object) -> None:
    """Make each of `module_names` importable, with the attributes of `namespace`."""
    for module_name in module_names:
        alias = sys.modules[module_name] = ModuleType(module_name)
        vars(alias)["__getattr__"] = partial(getattr, namespace)
