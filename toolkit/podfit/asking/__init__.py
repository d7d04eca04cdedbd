"""What every question does around its search: arguments, the pods that it sets aside, and caveats."""
