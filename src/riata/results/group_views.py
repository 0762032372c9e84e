"""What a fit with a group penalty shows."""


class GroupViews:
    pass
