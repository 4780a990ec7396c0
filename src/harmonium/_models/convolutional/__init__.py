"""The convolutional RBM of Lee, Grosse, Ranganath and Ng (2009)."""
