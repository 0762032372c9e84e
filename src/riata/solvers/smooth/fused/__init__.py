"""The fused lasso with a design matrix."""
