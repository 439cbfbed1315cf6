"""Autoencoders. Only ``training`` and ``rbm`` import PyTorch, and only to fit."""
