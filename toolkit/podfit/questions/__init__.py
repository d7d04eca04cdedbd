"""One module or folder a question. In a folder, `question.py` has the entry point and the answer."""
