"""The networks. Each is the only description of itself; export reads its layers."""
