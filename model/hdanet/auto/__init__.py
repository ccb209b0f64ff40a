"""`model=auto`: sample the picture, estimate its traits, and choose a model by a short rule."""
