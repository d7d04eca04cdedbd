"""One module for each scheduler plugin: its plain test, its formula and its wording."""
