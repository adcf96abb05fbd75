"""A run's state as a store's slots, and back."""
