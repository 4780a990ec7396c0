"""The deep Boltzmann machine.

Its even layers, of which the data is layer 0, touch only its odd ones. So it is one RBM, the
*joint* one, whose visible units are the data and then the other even layers. Sampling, log Z and
the update are that RBM's, and only the inference of the even hidden layers is new.
"""
