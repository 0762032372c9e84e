"""What a fit shows that depends on its loss."""


class LossViews:
    pass
