"""Running the network on a CPU."""
