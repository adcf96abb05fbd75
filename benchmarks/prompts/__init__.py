"""What each library sends a model in the same scripted conversations."""
