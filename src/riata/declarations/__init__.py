"""How each family of models turns what the user gave into a Problem, and solutions back."""
