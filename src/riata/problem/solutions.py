"""Solutions at several lams, stored sparsely."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array, Sparse
from riata.problem import Point, Problem


@dataclass(frozen=True, eq=False)
class Solutions:
    """A solution at each lam, with the certificate's residual at exactly that solution."""

    lams: Array
    coefs: Array | Sparse  # one row of flat coefficients a lam: CSR, or dense if they are not sparse
    intercepts: Array  # (L,) or (L, K)
    kkt: Array
    witnesses: Sequence[Any] | None = None
    stopped: str | None = None  # why there are fewer lams than were asked for
    solvers: Sequence[str] | None = None  # who finished each lam, if the solver may hand one over

    @classmethod
    def of(cls, points: Sequence[Point], kkt: Sequence[float]) -> "Solutions":
        places = [np.flatnonzero(point.coef) for point in points]
        values = np.concatenate([point.coef[place] for point, place in zip(points, places, strict=True)])
        starts = np.cumsum([0, *map(len, places)])
        return cls(
            np.array([point.lam for point in points]),
            sp.csr_array((values, np.concatenate(places), starts), shape=(len(points), len(points[0].coef))),
            np.array([point.intercept for point in points], dtype=float),
            np.array(kkt, dtype=float),
            [point.witness for point in points],
        )

    def __len__(self) -> int:
        return len(self.lams)

    def point(self, i: int) -> Point:
        if isinstance(self.coefs, np.ndarray):
            coef = self.coefs[i]
        else:
            stored = slice(self.coefs.indptr[i], self.coefs.indptr[i + 1])
            coef = np.zeros(self.coefs.shape[1])
            coef[self.coefs.indices[stored]] = self.coefs.data[stored]
        witness = None if self.witnesses is None else self.witnesses[i]
        return Point(float(self.lams[i]), coef, np.asarray(self.intercepts[i]), witness)

    def etas(self, problem: Problem) -> Iterator[Array]:
        """The linear predictors, in batches of bounded size."""
        step = max(1, 4_000_000 // (len(problem.loss) * problem.width))
        for start in range(0, len(self), step):
            yield problem.eta(self.coefs[start : start + step], self.intercepts[start : start + step])

    def take(self, index: Array) -> "Solutions":
        return replace(
            self,
            lams=self.lams[index],
            coefs=self.coefs[index],
            intercepts=self.intercepts[index],
            kkt=self.kkt[index],
            witnesses=None if self.witnesses is None else [self.witnesses[i] for i in index],
            solvers=None if self.solvers is None else [self.solvers[i] for i in index],
        )

    def followed_by(self, other: "Solutions") -> "Solutions":
        """This path, and then another."""
        if not len(other):
            return self
        parts = (self, other)

        def listed(name: str, default: str | None) -> list | None:
            if all(getattr(part, name) is None for part in parts):
                return None
            return [each for part in parts for each in getattr(part, name) or [default] * len(part)]

        dense = all(isinstance(part.coefs, np.ndarray) for part in parts)
        coefs = [part.coefs if dense else sp.csr_array(part.coefs) for part in parts]
        return replace(
            other,
            lams=np.append(self.lams, other.lams),
            coefs=np.concatenate(coefs) if dense else sp.vstack(coefs, format="csr"),
            intercepts=np.concatenate([self.intercepts, other.intercepts]),
            kkt=np.append(self.kkt, other.kkt),
            witnesses=listed("witnesses", None),
            solvers=listed("solvers", "fast"),
        )
