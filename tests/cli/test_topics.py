import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from samples import documents
from scipy import sparse

import harmonium

WORDS = np.array([f"{stem}{end}" for stem in ("cat", "ship", "star") for end in "abcdefgh"])
TRAIN = "--task topics --hidden 6 --epochs 60 --seed 0 --quiet -o model"


@pytest.fixture
def posts(run):
    lines = [" ".join(WORDS.repeat(row)) for row in documents()[0]]
    Path("posts.txt").write_text("\n".join(lines))
    run(f"train posts.txt {TRAIN}")
    return lines


def test_from_a_text_file_to_topics_codes_and_perplexity(run, posts):
    top = pd.read_csv(io.StringIO(run("topics model -n 4").out), index_col="topic")
    assert top.shape == (6, 4)
    assert {words.iloc[0][:3] for _, words in top.iterrows()} == {"cat", "shi", "sta"}

    Path("new.txt").write_text(f"{posts[0].upper()}, and so on.\n\nnothing known\n")
    result = run("transform model new.txt")
    model, codes = harmonium.load("model"), pd.read_csv(io.StringIO(result.out))
    first = pd.DataFrame(documents()[0][:1], columns=WORDS)
    assert codes.iloc[0].tolist() == pytest.approx(model.transform(first)[0], abs=1e-5)
    assert (codes[1:] == 0.5).all(axis=None)
    assert "Line 3" in result.err

    assert json.loads(run("score model posts.txt --json").out)["perplexity"] < 16
    assert json.loads(run("info model --json").out)["words"] == 24
    run("transform model posts.txt -o codes.png")


def test_the_picture_has_each_topics_words_as_text(run, refused, posts):
    run("plot model -o pictures")
    assert {x.name for x in Path("pictures").iterdir()} == {"topics.png", "learning-curve.png"}
    assert "no DATA" in refused("plot model posts.txt -o more")
    model, words = harmonium.load("model"), [f"$\\{word}$" for word in WORDS]
    figure = harmonium.plot.topics(model, words, n_words=3)
    figure.savefig("odd.png")
    drawn = [[label.get_text() for label in ax.get_yticklabels()] for ax in figure.axes]
    assert drawn == [list(own) for own in model.top_words(words, 3)]


def test_counts_need_a_vocabulary(run, refused):
    sparse.save_npz("counts.npz", sparse.csr_array(documents()[0]))
    Path("words.txt").write_text("\n".join(["=sum", *WORDS[1:]]))
    run(f"train counts.npz {TRAIN}")
    assert "--vocabulary" in refused("topics model")
    assert "'=sum" in run("topics model -n 24 --vocabulary words.txt").out
    assert "no vocabulary" in refused("transform model words.txt")


def test_what_does_not_apply_is_refused(refused, posts):
    assert "--method" in refused("score model posts.txt --method ais")
    assert "--drop" in refused("transform model posts.txt --drop 0")
    assert "cannot draw" in refused("sample model -n 1")


def test_a_vocabulary_may_have_any_encoding(run, refused):
    np.save("counts.npy", np.tile([[5, 0], [4, 1]], (4, 1)))
    Path("words.txt").write_text("Zürich\nKöln\n", "cp1252")
    run("train counts.npy -o topics --task topics --hidden 1 --epochs 1 --quiet")
    assert "--encoding" in refused("topics topics --vocabulary words.txt")
    assert "Zürich" in run("topics topics --vocabulary words.txt --encoding cp1252").out
