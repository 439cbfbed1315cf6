"""Scores on samples that no fitted step has seen: the contest, evaluate, screen and apply."""
