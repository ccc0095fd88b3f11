"""What a whole model has learned, and whether that agrees with physics."""
