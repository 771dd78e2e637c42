"""Lessons: plain files that are played on the real engine."""
