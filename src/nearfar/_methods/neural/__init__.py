"""Autoencoders. Only ``runtime``, ``training`` and ``rbm`` import PyTorch, and only to fit."""
