"""The quadratic model under a group penalty: block descent, and Newton's method where that is slow.

`descent` is the entry. It restates the model for the kernels (`scaled_model`, `layout`), runs `sweeps` at
eight lams at once, and hands the lams that they fail to `newton`. Under plain group norms, `follow` takes
small or ill-conditioned working sets. `few_rows` is a path solver of its own.
"""
