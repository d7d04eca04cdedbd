"""The model checker behind `races`."""
