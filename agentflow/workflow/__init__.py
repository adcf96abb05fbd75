"""A workflow, its builder, and a workflow as an agent."""
