"""How well an embedding keeps the neighbours and distances of its data."""

from nearfar._prove.quality.scores import EmbeddingQuality, embedding_quality

__all__ = ["EmbeddingQuality", "embedding_quality"]
