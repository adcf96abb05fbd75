"""Agents: their turns, what they see, typed output, and the node that puts one in a graph."""
