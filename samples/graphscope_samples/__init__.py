"""Small models with seeded weights, built on demand: `sample:NAME`."""

from graphscope_samples.catalogue import DEFAULT, LESSONS, PLUGINS, SAMPLES, Sample

__all__ = ["DEFAULT", "LESSONS", "PLUGINS", "SAMPLES", "Sample"]
