"""Turn a trained or published network into a bundle. Needs the `train` extra."""
