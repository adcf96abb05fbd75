"""The routes under /v1, by which a workflow stands in for a model."""
