"""What every part uses: array types, errors, input checks, times, pickling and progress bars."""
