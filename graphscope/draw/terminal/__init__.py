"""Painting a scene with box-drawing characters."""
