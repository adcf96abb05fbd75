"""The HTTP APIs, each a translation of the service."""
