"""The quadratic model under a group penalty: block descent, and Newton's method where that is slow."""
