"""`drain_plan`: the fewest waves in which nodes can be drained, serviced and brought back."""
