"""Dynamic resource allocation: pools, selectors and the allocator."""
