"""The certifiers. The first that applies to a problem judges it."""

from riata.certificate.base import Certifier
from riata.certificate.general import General
from riata.certificate.reduction import Reduced
from riata.certificate.separable import Separable

CERTIFIERS: tuple[Certifier, ...] = (
    Reduced(),
    Separable(),
    General(),
)
