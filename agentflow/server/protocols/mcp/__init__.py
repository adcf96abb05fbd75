"""MCP: a workflow is a tool, and a request is an elicitation."""
