"""Guessing the next point of a path."""

from riata.arrays import Array


def continued(known: dict[float, Array], lam: float) -> Array:
    """The value at `lam`, by Newton's formula on the three nearest above it. Zeros stay zeros."""
    if lam in known:
        return known[lam]
    lams = sorted(other for other in known if other > lam)[:3] or [max(known)]
    points = [known[other] for other in lams]
    if len(lams) == 1 or lams[0] - lam > 2 * (lams[1] - lams[0]):
        return points[0]
    slope = (points[0] - points[1]) / (lams[0] - lams[1])
    if len(lams) == 3:
        bend = (slope - (points[1] - points[2]) / (lams[1] - lams[2])) * (points[2] != 0)
        slope += bend * ((lam - lams[1]) / (lams[0] - lams[2]))
    return points[0] + (lam - lams[0]) * slope * (points[0] != 0)
