"""Fast paths for the hinge and quantile losses."""
