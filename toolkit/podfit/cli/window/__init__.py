"""The explorer alone in a browser's window. Voilà finds its notebook, kernel and page template in this folder."""
