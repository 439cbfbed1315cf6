"""Error rates on samples that no fitted step has seen."""

from nearfar._prove.evaluate import evaluate

__all__ = ["evaluate"]
