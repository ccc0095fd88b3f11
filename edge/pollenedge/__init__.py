"""The station: Rapid-E frames in, pollen counts out. Nothing here imports torch."""

__version__ = "0.2.0"
