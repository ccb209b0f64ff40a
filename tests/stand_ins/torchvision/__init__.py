"""Lets spandrel import beside the CPU build of torch. None of its networks for enlarging uses torchvision."""
