"""A cone program with a smooth loss of dense columns, by an augmented Lagrangian method that starts warm."""
