"""Other people's compilers and dumps, as traces whose steps are inferred from snapshots."""
