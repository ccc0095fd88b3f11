"""The station: Rapid-E frames in, pollen counts out. Nothing here imports torch."""
