"""Indexes that give the graph and its islands at any step without a replay."""
