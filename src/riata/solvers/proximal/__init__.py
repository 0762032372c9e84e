"""Any smooth loss, with any penalty that has a prox."""
