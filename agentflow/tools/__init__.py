"""Functions that a model may call: their schemas, arguments, approval and results."""
