"""Calling a model: the request and the reply, retries, metering and token counts."""
