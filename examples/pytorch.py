"""Take a fine-tuned classifier to PyTorch. It needs `pip install torch`."""

import torch
from sklearn.datasets import load_wine

from harmonium import DBNClassifier

X, y = load_wine(return_X_y=True, as_frame=True)
model = DBNClassifier((32, 16), n_iter=100, random_state=0).fit(X, y)

layers = []
for weights, bias in zip(model.coefs_, model.intercepts_, strict=True):
    linear = torch.nn.Linear(*weights.shape)
    linear.load_state_dict({"weight": torch.tensor(weights.T), "bias": torch.tensor(bias)})
    layers += [linear, torch.nn.Sigmoid()]
network = torch.nn.Sequential(*layers[:-1], torch.nn.Softmax(dim=1))

# The first layer takes scaled columns.
inputs = torch.tensor(model.visible_features(X), dtype=torch.float32)
difference = abs(network(inputs).detach().numpy() - model.predict_proba(X)).max()
print(f"The probabilities differ by at most {difference:.7f}")
