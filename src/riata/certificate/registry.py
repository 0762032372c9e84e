"""The certifiers. The first that applies to a problem judges it."""

from riata.certificate.base import Certifier
from riata.certificate.fused import FusedCertifier
from riata.certificate.general import GeneralCertifier
from riata.certificate.piecewise import PiecewiseCertifier
from riata.certificate.proximal import ProximalCertifier
from riata.certificate.reduced import ReducedCertifier
from riata.certificate.separable import SeparableCertifier
from riata.certificate.signals.distribution import DistributionCertifier
from riata.certificate.signals.likelihood import LikelihoodCertifier
from riata.certificate.signals.steps import StepCertifier
from riata.certificate.signals.trend import TrendCertifier
from riata.certificate.two_norms import TwoNormCertifier

CERTIFIERS: tuple[Certifier, ...] = (
    LikelihoodCertifier(),
    StepCertifier(),
    TrendCertifier(),
    DistributionCertifier(),
    FusedCertifier(),
    ReducedCertifier(),
    SeparableCertifier(),
    PiecewiseCertifier(),
    TwoNormCertifier(),
    ProximalCertifier(),
    GeneralCertifier(),
)
