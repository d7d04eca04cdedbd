"""The renderers, which turn blocks into HTML, Markdown, terminal text or JSON."""
