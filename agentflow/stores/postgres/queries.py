"""The query that both the store and its migration need."""

# Skips from one id to the next in the index. DISTINCT would read every entry.
RUN_IDS = """
WITH RECURSIVE ids(id) AS (
    SELECT min(run_id) FROM agentflow_entries
    UNION ALL
    SELECT (SELECT min(run_id) FROM agentflow_entries WHERE run_id > id) FROM ids WHERE id NOTNULL
) SELECT id FROM ids WHERE id NOTNULL
"""
