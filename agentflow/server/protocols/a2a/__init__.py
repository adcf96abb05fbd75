"""A2A: a context is a run, and a task is one message with the answers that it needs."""
