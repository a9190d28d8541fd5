"""Migration of stored pickles that refer to a module of `nn` by a former name."""

from types import ModuleType

from autograd_core.pickle_migration import register_module_aliases

from .models import activation_records

# The former modules of this package's public names, each preceded by its former parent package.
FORMER_MODULES = (
    "nn.saving",
    "nn.saving.storage",
    "nn.shortcuts",
    "nn.view.film",
    "nn.view.film.watching",
)


def register_former_modules(package: ModuleType) -> None:
    """Make `FORMER_MODULES` aliases of `package`, and alias the former module of `Signal`."""
    register_module_aliases(FORMER_MODULES, package)
    register_module_aliases(["nn.models.firings"], activation_records)
