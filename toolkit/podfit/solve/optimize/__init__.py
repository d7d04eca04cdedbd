"""The cheapest edits that make a cluster feasible. A question gives an `EditSpace`, and an `Optimizer` searches it."""
