"""Isolate the modules that an equations file imports, so that no two loads share them."""

import importlib
import site
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

_PROTECTED_PACKAGES = sys.stdlib_module_names | {"__main__", "mbgen"}


class _UncachedLoader(SourceFileLoader):
    """Bypasses `__pycache__`, whose one-second timestamp resolution can miss an edit."""

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


class _UserModuleFinder:
    """Finds the user's own modules, and records their names in `module_names`."""

    def __init__(self) -> None:
        self.module_names: set[str] = set()

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(fullname, path, target)
        if spec is None or not _is_user_module(spec):
            return None
        if isinstance(spec.loader, SourceFileLoader):
            spec.loader = _UncachedLoader(fullname, spec.loader.path)
        elif spec.has_location:  # an extension module cannot be loaded twice
            return None
        self.module_names.add(fullname)
        return spec if spec.has_location else None  # try later finders before a namespace package


@contextmanager
def isolate_imports(directory: Path) -> Iterator[None]:
    """Import from `directory` first, reading the user's modules from source.

    On exit `sys.path` and the user's entries of `sys.modules` are restored. Modules of the
    standard library and of site-packages stay loaded.
    """
    shadowed_modules = {name: sys.modules.pop(name) for name in _find_shadowed_modules(directory)}
    original_path, finder = list(sys.path), _UserModuleFinder()
    sys.path.insert(0, str(directory))
    sys.meta_path.insert(sys.meta_path.index(PathFinder), finder)
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
        for name in finder.module_names:
            sys.modules.pop(name, None)
        sys.modules.update(shadowed_modules)
        sys.path[:] = original_path


def _find_shadowed_modules(directory: Path) -> list[str]:
    """Return the names of loaded user modules whose top-level name also exists in `directory`."""
    local_names = {path.stem for pattern in ("*.py", "*/") for path in directory.glob(pattern)}
    return [
        name
        for name, module in list(sys.modules.items())
        if name.partition(".")[0] in local_names
        and (spec := getattr(module, "__spec__", None))
        and _is_user_module(spec)
    ]


def _is_user_module(spec: ModuleSpec) -> bool:
    if spec.name.partition(".")[0] in _PROTECTED_PACKAGES:
        return False
    locations = [spec.origin] if spec.origin else spec.submodule_search_locations or []
    library_directories = [*site.getsitepackages(), site.getusersitepackages()]
    return not any(
        Path(location).is_relative_to(library_directory)
        for location in locations
        for library_directory in library_directories
    )
