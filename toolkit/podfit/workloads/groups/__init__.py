"""The groups that the input declares. Each scheduler's or queue's way to declare one has a file."""
