"""Lets spandrel import beside the CPU build of torch. Only two of its networks, neither for enlarging, use torchvision."""
