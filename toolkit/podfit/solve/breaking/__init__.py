"""The search for the smallest loss that strands a pod."""
