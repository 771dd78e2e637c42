"""Passes that model what a device's front end does to a graph."""
