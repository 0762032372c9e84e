"""The methods of Model that resample or refit it."""

from riata.declarations.base import Declaration


class SelectionMethods:
    declaration: Declaration
