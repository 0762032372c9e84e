"""What a fit with a fused penalty shows."""


class EdgeViews:
    pass
