"""What the input lacks, and where the pods that podfit counts may not be the real ones."""
