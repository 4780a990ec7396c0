"""A faster way to compile. It rests on private parts of Numba, so `compiling` can do without it."""

from typing import Any

from numba.core import codegen, compiler


class _OnlyLinked(codegen.JITCodeLibrary):
    """Numba would optimise a function and make machine code of it, and do so again within each
    of its callers, which took most of the time. This leaves both to the outermost one.
    """

    def _optimize_final_module(self) -> None:
        self._to_link = self._final_module.clone()
        for own, linked in zip(self._final_module.functions, self._to_link.functions, strict=True):
            if not own.is_declaration:
                linked.linkage = "linkonce_odr" if own.linkage.name == "external" else own.linkage
                own.linkage = "available_externally"

    def _get_module_for_linking(self) -> Any:
        self._ensure_finalized()
        return self._to_link


class InnerCompiler(compiler.Compiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _OnlyLinked(self.state.targetctx.codegen(), function.__name__)
        return super().compile_extra(function)


for _class in _OnlyLinked, InnerCompiler:
    for _name, _member in vars(_class).items():
        if callable(_member) and not hasattr(_class.__base__, _name):
            raise ImportError(f"This Numba has no {_name} to override.")
