"""The fit of an additive model."""

from typing import Any

import numpy as np

from riata._common import checks
from riata._common.arrays import Array
from riata.data.components import variable_values
from riata.results import display
from riata.results.fit import Fit


class AdditiveFit(Fit):
    """A `Fit` whose `coef` holds the coefficients of each variable's basis in turn."""

    declaration: Any

    @property
    def support(self) -> Array:
        """The indices of the variables whose component is not zero."""
        return np.flatnonzero(self.component_norms)

    @property
    def component_norms(self) -> Array:
        """Each component's root mean square on the training data."""
        return self.declaration.sizes(self.solution).toarray()[0]

    @property
    def active_groups(self) -> list[Any]:
        """The names of the variables in `support`."""
        return [self.declaration.names[variable] for variable in self.support]

    def component(self, name: Any, x: Any = None, *, unseen: str = "error") -> Array:
        """The function of one variable, given by name or position, at the values `x`.

        Components have weighted mean zero on the training data, and add up, with the intercept, to the linear
        predictor. For a factor `x` holds levels. By default it is the variable's column of X.
        `unseen` is as for `predict`.
        """
        declaration = self.declaration
        indicators = declaration.names[declaration.variables.n_given :]
        if name in indicators:
            variable = declaration.variables.n_given + indicators.index(name)
        else:
            variable = int(declaration.variables.variables([name], "name")[0])
        levels = declaration.variables.levels_of(variable)
        checks.choice(unseen, "unseen", ("error", "zero"))
        if x is None:
            values = variable_values(declaration.all_rows(), declaration.variables, variable)
        elif levels is None:
            values = checks.vector(np.atleast_1d(checks.floats(x, "x")), "x")
        else:
            places = dict.fromkeys(declaration.variables.absent.get(variable, ()), -1)
            places |= {level: place for place, level in enumerate(levels)}
            given = np.array(x, dtype=object).ravel().tolist()
            new = [level for level in given if level not in places]
            if new and unseen == "error":
                raise ValueError(f"x has the level {new[0]!r}, which column {name!r} did not have in the fit")
            values = np.array([places.get(level, -1) for level in given], dtype=float)
        start, stop = declaration.components.starts[variable : variable + 2]
        if levels is None:
            return declaration.components.values(variable, values, self.coef[start:stop])
        # As in `predict`, a level with no training row is the first of two, and 0 among more.
        heights = declaration.components.values(variable, np.maximum(values, 0), self.coef[start:stop])
        heights[(values < 0) & (variable not in declaration.variables.binary)] = 0.0
        return heights

    def plot_components(self, names: Any = None, ax: Any = None) -> Any:
        """Draw a panel for each of those variables, and return the array of Matplotlib axes.

        By default all are drawn or, if there are over 12, the largest. `ax` may hold one axes for each.
        """
        from riata.models.additive.plot import plot_components

        return plot_components(self, names, ax)

    def summary_table(self) -> dict[str, Any]:
        """The selected variables, largest first."""
        norms = self.component_norms
        order = self.support[np.argsort(-norms[self.support], kind="stable")]
        return {"name": [self.declaration.names[variable] for variable in order], "norm": norms[order]}

    def to_frame(self, backend: str | None = None) -> Any:
        """Each variable's name and the root mean square of its component, as a data frame."""
        table = {"name": self.declaration.names, "norm": self.component_norms}
        return display.as_frame(table, self.declaration, backend)
