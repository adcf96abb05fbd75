"""Models as users hold them: `ChatClient`, which also makes agents, and finding one by name."""
