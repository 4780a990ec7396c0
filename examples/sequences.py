"""Learn from an alignment that the two sides of an RNA hairpin pair up, and draw new hairpins."""

import tempfile
from pathlib import Path

import numpy as np

from harmonium import RBM, plot, read_data

PARTNER = str.maketrans("ACGU", "UGCA")

stems = map("".join, np.random.default_rng(0).choice(list("ACGU"), (1000, 5)))
hairpins = [f"{stem}GAAA{stem[::-1].translate(PARTNER)}" for stem in stems]
with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "hairpins.fasta")
    path.write_text("".join(f">hairpin{n}\n{letters}\n" for n, letters in enumerate(hairpins)))
    family = read_data(path)

model = RBM(24, hidden="drelu", n_iter=150, random_state=0).fit(family)
drawn = model.sample(100, random_state=0)
print(*map("".join, drawn[:3].to_numpy()), sep="\n")
paired = drawn["site1"].str.translate(PARTNER) == drawn["site14"].astype(str)
print(f"The ends pair up in {paired.mean():.0%} of the samples, and by chance in 25%.")
plot.logos(model, units=range(4)).savefig("logos.png")  # needs the extra "logos"
