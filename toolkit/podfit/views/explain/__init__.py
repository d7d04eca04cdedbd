"""The sentences that say why a pod has no place, and what would let it in."""
