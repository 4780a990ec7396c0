"""Files on disk: data readers and writers, and the model file."""
