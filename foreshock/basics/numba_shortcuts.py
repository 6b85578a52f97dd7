"""Spares numba work that no kernel needs. This reaches into its internals, so other releases go the ordinary way."""

import hashlib
from functools import cache
from typing import Any

import llvmlite.binding as llvm
import numba
from numba.core.caching import CompileResultCacheImpl, IndexDataCacheFile
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.environment import Environment
from numba.core.runtime import rtsys

from foreshock.basics.kernel_cache import KernelCache

ARE_SAFE = numba.version_info.short == (0, 68)


class _MachineCode(CompileResultCacheImpl):  # type: ignore[misc]
    """A kernel is stored with its LLVM module, which is needed only to compile another that calls it."""

    def reduce(self, result: Any) -> Any:
        *rest, environments = super().reduce(result)
        return *rest, list(map(_without_module, environments))

    def rebuild(self, context: Any, stored: Any) -> Any:
        (name, kind, (code, module)), description, *rest = stored
        context.codegen()._engine._defined_symbols.add(description.llvm_cpython_wrapper_name)
        result = super().rebuild(context, ((name, kind, (code, _empty_module())), description, *rest))
        result.library._get_module_for_linking = cache(lambda: llvm.parse_bitcode(module))
        return result


class _FilesByTypes(IndexDataCacheFile):  # type: ignore[misc]
    """Numba takes the next free number, which two processes can both take for code of different types."""

    def save(self, key: Any, data: Any) -> None:
        types_and_processor = repr(key[:2]).encode()
        self._save_data(name := self._data_name(int.from_bytes(hashlib.sha256(types_and_processor).digest()[:8])), data)
        self._save_index({old: its for old, its in self._load_index().items() if its != name} | {key: name})


class QuickCache(KernelCache):
    """Loads a kernel without first importing all that numba could compile, and SciPy's linear algebra with it."""

    _impl_class = _MachineCode

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._cache_file.__class__ = _FilesByTypes

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


class _Unoptimised(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self.codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        # Numba writes to the variables that hold environments, so those alone are made.
        names = [each.name for each in self._final_module.global_variables if each.name.startswith("_ZN08NumbaEnv")]
        self.codegen._add_module(
            llvm.parse_assembly("\n".join(f'@"{name}" = common global ptr null' for name in names))
        )
        self._finalized = True


class StepCompiler(Compiler):  # type: ignore[misc]
    """A step is optimised and turned into machine code as a part of its callers, so it need not be on its own."""

    def define_pipelines(self) -> Any:
        self.state.library = _Unoptimised(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        return super().define_pipelines()


def _without_module(environment: Any) -> Any:
    """Loading that of a function such as `max` would import numba's module for it, which machine code never reads."""
    bare = Environment({"__name__": "numba"})
    bare.env_name, bare.consts[:] = environment.env_name, environment.consts
    return bare if environment.globals["__name__"].startswith("numba.") else environment


@cache
def _empty_module() -> Any:
    return llvm.parse_assembly("").as_bitcode()
