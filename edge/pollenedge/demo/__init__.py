"""`pollenedge demo`. Its bundled model is made by `make demo-model`."""
