"""Learn the subjects of some made-up documents, and find those nearest to a query."""

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.pipeline import make_pipeline

from harmonium import RBMTopicModel, plot

SUBJECTS = [
    "orbit rocket moon launch comet planet telescope astronaut",
    "flour butter oven dough sugar bake yeast recipe",
    "goal referee league striker match penalty coach stadium",
    "violin chord melody tempo choir concert piano rhythm",
]
FILLER = "today people good new time first"

rng = np.random.default_rng(0)
texts = [
    " ".join(rng.choice(f"{subject} {FILLER}".split(), rng.integers(5, 30)))
    for subject in rng.choice(SUBJECTS, 500)
]
train, test = texts[:400], texts[400:]

vectorizer, model = CountVectorizer(), RBMTopicModel(10, random_state=0)
pipeline = make_pipeline(vectorizer, model).fit(train)

for unit, words in enumerate(model.top_words(vectorizer.get_feature_names_out(), n=5)):
    print(f"unit {unit}:", *words)
plot.topics(model, vectorizer.get_feature_names_out(), 5).savefig("topics.png")
perplexity = model.perplexity(vectorizer.transform(test))
print(f"perplexity {perplexity:.1f}, with {model.n_features_in_} words")

query = "a telescope to see the comet"
similarity = cosine_similarity(pipeline.transform([query]), pipeline.transform(test))[0]
print(f"nearest to {query!r}: {test[similarity.argmax()]}")
