"""The certifiers. The first that applies to a problem judges it."""

from riata.certificate.base import Certifier
from riata.certificate.fused import FusedCertifier
from riata.certificate.general import General
from riata.certificate.piecewise import Piecewise
from riata.certificate.reduced import Reduced
from riata.certificate.separable import Separable
from riata.certificate.signals.distribution import DistributionCertifier
from riata.certificate.signals.steps import StepCertifier
from riata.certificate.signals.trend import TrendCertifier
from riata.certificate.two_norms import TwoNormCertifier

CERTIFIERS: tuple[Certifier, ...] = (
    StepCertifier(),
    TrendCertifier(),
    DistributionCertifier(),
    FusedCertifier(),
    Reduced(),
    Separable(),
    Piecewise(),
    TwoNormCertifier(),
    General(),
)
