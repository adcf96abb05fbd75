"""Any model of pydantic-ai's as one of our clients."""
