"""Making the program start sooner. These change the whole process, so the library does neither."""

import atexit
import gc
import importlib.abc
import importlib.machinery
import importlib.util
import sys
from typing import Any

_OBJECTS_BETWEEN_COLLECTIONS = 100_000
_BASE = "river.datasets.base"


def spare_the_collector() -> None:
    """Collect less often: importing and compiling make millions of objects that last."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)


def import_only_the_base_of_data_sets() -> None:
    """Import the base of our streams without its package, which takes a sixth of a small run.

    The package still loads as usual, if one of River's data sets is named.
    """
    if _BASE in sys.modules or not (package := importlib.util.find_spec("river.datasets")):
        return
    spec = importlib.machinery.PathFinder.find_spec(_BASE, package.submodule_search_locations)
    if spec and spec.loader:
        sys.modules[_BASE] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[_BASE])
        sys.meta_path.insert(0, _PackageWithBase(package))


class _PackageWithBase(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Gives the package its attribute `base`, which only importing that module after it would."""

    def __init__(self, package: importlib.machinery.ModuleSpec) -> None:
        self._package, self._loader = package, package.loader
        package.loader = self

    def find_spec(self, name: str, path: object = None, target: object = None) -> Any:
        return self._package if name == self._package.name else None

    def exec_module(self, module: Any) -> None:
        assert self._loader is not None
        module.base, module.__loader__ = sys.modules[_BASE], self._loader
        self._package.loader = self._loader
        self._loader.exec_module(module)
