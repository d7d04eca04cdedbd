"""DynamicResources: claims for devices. The test, the bounds, the formula and the wording each have a file."""
