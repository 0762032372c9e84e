"""mkdocstrings reads the source. This extension gives it the docstrings that `inherits_args` completes."""

import griffe


class InheritedArgs(griffe.Extension):
    def on_function_instance(self, *, func, **_):
        if any(decorator.callable_path.endswith(".inherits_args") for decorator in func.decorators):
            func.docstring.value = griffe.dynamic_import(func.path).__doc__
