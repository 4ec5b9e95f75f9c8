import json
import warnings
from xml.etree import ElementTree

import numpy as np
import pytest
import torch

import rattan
from rattan.errors import RattanWarning
from rattan.search.decoding import Decoding
from tests.helpers import train


def drawn(tmp_path, *labels, suffix="png"):
    alignment = rattan.Alignment(
        source=list(labels), target=["x"], weights=[[1 / len(labels)] * len(labels)], translation=""
    )
    rattan.write_attention(alignment, tmp_path / f"a.{suffix}")
    return (tmp_path / f"a.{suffix}").read_bytes()


@pytest.mark.parametrize("beam_width", [0, 4])
def test_each_row_is_what_the_search_attended_to(model, unseen, beam_width, monkeypatch):
    seen, predict = [], Decoding.best

    def spy(decoding, *arguments, **options):
        result = predict(decoding, *arguments, **options)
        seen.append(torch.tensor(decoding.attention()[0]))
        return result

    monkeypatch.setattr(Decoding, "best", spy)
    alignment = model.attention(unseen[0].english, beam_width=beam_width)
    for row, of_the_beam in zip(alignment.weights, seen, strict=False):
        assert (of_the_beam - torch.tensor(row)).abs().amax(dim=1).min() < 1e-5
    assert len(seen) >= len(alignment.weights) == len(alignment.target)
    assert [alignment.translation] == model.translate([unseen[0].english], beam_width=beam_width)
    assert alignment.target[-1] == "</s>"
    assert "".join(alignment.source).replace("▁", " ").strip() == unseen[0].english


def test_an_output_cut_at_its_limit_has_no_end_mark(model, unseen):
    alignment = model.attention(unseen[0].english, tgt_max_len_infer=2)
    assert (len(alignment.weights), alignment.target.count("</s>")) == (2, 0)


def test_the_command(command, model_folder, tmp_path):
    out = tmp_path / "a.json"
    outcome = command("attention", model_folder, "Where is 北?", "-o", out)
    found = json.loads(out.read_bytes())
    assert outcome.out == f"{found['translation']}\n"
    assert found["source"].count("北") == len("北".encode())
    assert np.shape(found["weights"]) == (len(found["target"]), len(found["source"]))
    assert np.allclose(np.sum(found["weights"], axis=1), 1, atol=0.01)
    for sentence, file, fragment in [
        ("Hi", "a.jpg", ".png, .svg or .json"),
        (" ", "a.png", "this has 0"),
        ("bag " * 600, "a.png", "1 to 500 tokens"),
    ]:
        outcome = command("attention", model_folder, sentence, "-o", tmp_path / file)
        assert outcome.is_one_line_error(fragment)


def test_a_model_without_attention_says_so(corpus, tmp_path):
    with pytest.raises(rattan.RattanError, match="no attention"):
        train(corpus, tmp_path, preset="nmt", num_train_steps=1).attention("Hello.")


def test_an_unknown_word_keeps_its_own_label(corpus, tmp_path):
    alignment = train(corpus, tmp_path, num_train_steps=1).attention("Where is Zanzibar?")
    assert alignment.source == ["Where", "is", "Zanzibar", "?"]


@pytest.mark.parametrize("preset", ["constituency", "dependency"])
def test_tree_models_show_their_trees(command, trees, tmp_path, preset):
    model = train(trees, tmp_path / "m", preset=preset, num_train_steps=1)
    tree = next(rattan.read_trees(trees["dev"][0]))
    alignment, words = model.attention(tree), len(tree.words)
    assert alignment.source[:words] == list(tree.words)
    if preset == "dependency":
        assert alignment.heads == list(tree.heads)
    else:
        assert len(alignment.source) == len(alignment.weights[0]) == 2 * words - 1
        assert alignment.source[-1].startswith(f"[1–{words}] {tree.words[0]}")
    picture = tmp_path / "a.svg"
    command("attention", tmp_path / "m", "--file", trees["dev"][0], "-o", picture)
    assert set(alignment.source) <= set(ElementTree.parse(picture).getroot().itertext())


def test_labels_stay_text(tmp_path):
    labels = ["$x^$ and $y$", "<script>", "50%", "_a"]
    svg = ElementTree.fromstring(drawn(tmp_path, *labels, "\x01", suffix="svg"))
    assert set(labels) <= set(svg.itertext())


def test_chinese_and_vietnamese_have_glyphs_and_a_missing_one_is_named(tmp_path):
    with warnings.catch_warnings():
        warnings.simplefilter("error", RattanWarning)
        # Boxes in place of glyphs would make the two pictures alike.
        assert drawn(tmp_path, "们", "ệ") != drawn(tmp_path, "这", "ệ")
    with pytest.warns(RattanWarning, match="no font here has \U00016fe1"):
        drawn(tmp_path, "\U00016fe1")
