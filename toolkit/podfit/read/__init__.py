"""Files and API servers, read into the model."""
