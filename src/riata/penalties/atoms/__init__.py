"""Terms whose prox or derivatives riata knows. `combined` holds the prox of a sum of them."""
