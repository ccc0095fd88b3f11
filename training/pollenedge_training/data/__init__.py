"""Labelled sets: found, read with the station's code, cached, joined and split. No torch."""
