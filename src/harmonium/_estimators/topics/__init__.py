"""`RBMTopicModel`."""
