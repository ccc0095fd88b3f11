"""Where the daemon's input comes from."""
