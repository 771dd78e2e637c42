"""Small models with seeded weights, built on demand: `sample:NAME`."""

from graphscope_samples.catalogue import DEFAULT, PLUGINS, SAMPLES, Sample

__all__ = ["DEFAULT", "PLUGINS", "SAMPLES", "Sample"]
