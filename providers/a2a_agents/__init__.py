"""Agents that others serve over A2A. The SDK is imported when one is made."""
