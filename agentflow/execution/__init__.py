"""What running code can reach: its context, its run, the journal and tracing."""
