"""Compiling the kernels that a kernel calls.

Numba optimises each function and turns it into machine code, and then does both again inside every caller,
so that the work grows with the depth of the calls. Here a callee stops at LLVM's intermediate form, and
only the kernel that Python calls is optimised and emitted, once, with its callees linked in.
"""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import compiler, event
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.extending import _Intrinsic
from numba.core.registry import CPUDispatcher


class Callee(CPUDispatcher):
    """A kernel as other kernels see it. `on_progress` is called after each signature is compiled."""

    def __init__(self, function: Any, options: dict[str, Any], on_progress: Callable[[], None]) -> None:
        options = options | {"no_cpython_wrapper": True}
        super().__init__(function, locals={}, targetoptions=options, pipeline_class=_CalleeCompiler)
        self.on_progress = on_progress

    def get_call_template(self, args: Any, keywords: Any) -> Any:
        """Numba would compile the callee anew for each constant that is passed to it."""
        return super().get_call_template(tuple(map(types.unliteral, args)), keywords)

    @global_compiler_lock
    def compile(self, args: tuple[Any, ...]) -> None:
        if args in self.overloads:
            return
        details = {"dispatcher": self, "args": args, "return_type": None}
        with self._compiling_counter, event.trigger_event("numba:compile", data=details):
            compiled = self._compiler.compile(args, None)
        handle = object()  # stands for the entry point, by which a caller finds the code to link
        self.targetctx.insert_user_function(handle, compiled.fndesc, [compiled.library])
        self.overloads[args] = compiled._replace(entry_point=handle)
        self.on_progress()


class _CalleeCompiler(compiler.Compiler):
    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.state.flags.no_compile = True
        self.state.library = _UnoptimisedLibrary(self.state.targetctx.codegen(), "callee")


class _UnoptimisedLibrary(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class Intrinsic(_Intrinsic):  # type: ignore[misc]
    """A function that Python runs by its `definition`, and that a compiled kernel gets as LLVM code."""

    def __init__(self, definition: Callable[..., Any], emitter: Callable[..., Any], literal: bool) -> None:
        super().__init__(definition.__name__, emitter, prefer_literal=literal)
        self.definition = definition
        self.__doc__ = definition.__doc__
        self._register()

    def __call__(self, *args: Any) -> Any:
        return self.definition(*args)


def compiled_by(emitter: Callable[..., Any], literal: bool = False) -> Callable[[Any], Any]:
    """Give a function a compiled form. `emitter` is as for `numba.extending.intrinsic`.

    With `literal`, it is shown the values of constant arguments.
    """
    return lambda definition: Intrinsic(definition, emitter, literal)
