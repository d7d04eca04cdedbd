"""How answers are shown. An answer lists its `blocks`, and each module of `render` draws them in one format."""
