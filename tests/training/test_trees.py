import shutil
from pathlib import Path

import pytest
import torch

import rattan
from tests.helpers import TINY, as_flags, train, write_lines

EXAMPLE = Path(__file__).parents[2] / "examples" / "syntactic_gcn.py"


@pytest.mark.parametrize(
    ("preset", "subwords"),
    [("constituency-dynamic", "bpe"), ("dependency-sequences", "unigram"), ("dependency", "none")],
)
def test_tree_models_resume_exactly_and_ignore_batch_mates(tmp_path, trees, preset, subwords):
    settings = {"preset": preset, "subword_option": subwords, "vocab_size": 330, "dropout": 0.1}
    settings |= {"precision": "float32", "init_op": "uniform", "src_max_len": 99, "tgt_max_len": 99}
    model = train(trees, tmp_path / "whole", **settings)
    for steps in (5, 12):
        train(trees, tmp_path / "parts", num_train_steps=steps, **settings)
    whole, parts = (
        (tmp_path / name / "model.safetensors").read_bytes() for name in ("whole", "parts")
    )
    assert whole == parts
    sources = list(rattan.read_trees(trees["dev"][0]))[:8]
    alone, together = (
        model.translate(sources, batch_size=size, tgt_max_len_infer=6) for size in (1, 8)
    )
    assert alone == together


@pytest.mark.parametrize("preset", ["dependency", "constituency"])
def test_a_control_trains_and_translates_on_the_same_false_trees(tmp_path, trees, preset):
    sources, tables, weights = list(rattan.read_trees(trees["dev"][0])), [], set()
    for control in ("none", "scrambled", "chain"):
        settings = {"preset": preset, "tree_control": control, "num_train_steps": 1}
        train(trees, tmp_path / control, cache=tmp_path / "cache", **settings)
        model = rattan.load(tmp_path / control, device="cpu", precision="float32")
        tables.append(model.codec.encode_sources(sources))
        assert model.codec.encode_sources(sources[::-1]) == tables[-1][::-1]
        weights.add(model.network.encoder.words.leftward[0].cell.maps.input.bias.sum().item())
    assert len(weights) == len(set(map(str, tables))) == 3


def test_kinds_of_tree_and_controls_share_their_vocabularies(tmp_path, trees):
    found = []
    for preset, control in ("dependency", "chain"), ("constituency", "none"):
        settings = {"preset": preset, "tree_control": control, "num_train_steps": 1}
        syntax = train(trees, tmp_path / preset, cache=tmp_path / "cache", **settings).codec.syntax
        found.append((syntax.kind, syntax.control, syntax.derived))
    assert found == [("dependency", "chain", False), ("constituency", "none", True)]
    assert len(list(tmp_path.glob("cache/vocabularies-*"))) == 1


def test_the_output_bias_starts_at_the_target_frequencies(tmp_path):
    files = (
        write_lines(tmp_path / "a.en", ["a", "b"]),
        write_lines(tmp_path / "a.vi", ["x x x", "y"]),
    )
    settings = {"preset": "dl4mt", "num_train_steps": 1, "learning_rate": 1e-9}
    model = train({"train": files, "dev": files}, tmp_path / "m", **settings)
    # <unk>, <s>, </s>, x and y, each counted once more than it occurs.
    assert (11 * model.network.projection.bias.exp()).tolist() == pytest.approx([1, 1, 3, 4, 2])


def test_a_sequential_model_takes_a_trees_text(tmp_path, trees, corpus):
    for name, files in (("trees", trees), ("text", corpus)):
        train(files, tmp_path / name)
    weights = [(tmp_path / name / "model.safetensors").read_bytes() for name in ("trees", "text")]
    assert weights[0] == weights[1]


def test_other_trees_over_the_same_words_are_another_corpus(tmp_path, trees):
    train(trees, tmp_path / "m", preset="dependency", num_train_steps=1)
    changed = tmp_path / "train.en.conllu"
    changed.write_bytes(trees["train"][0].read_bytes().replace(b"\t3\tnsubj", b"\t0\tnsubj"))
    with pytest.raises(rattan.RattanError, match="another --train corpus"):
        train(trees | {"train": (changed, trees["train"][1])}, tmp_path / "m", preset="dependency")


def test_the_output_says_whether_constituents_are_derived(command, tmp_path, trees):
    brackets = write_lines(tmp_path / "a.en.ptb", ["(S (A a) (B b))", "(A c)"])
    target = write_lines(tmp_path / "a.vi", ["x y", "z"])

    def run(preset, files, out):
        flags = ["--train", *files, "--test", *files, "--out", tmp_path / out, "--preset", preset]
        return command("train", *flags, *as_flags(TINY | {"num_train_steps": 1}))

    derived, given = (
        run("constituency", trees["dev"], "1"),
        run("constituency", (brackets, target), "2"),
    )
    assert "derived" in derived.err
    assert "derived" in derived.out
    assert (given.status, "derived" in given.out + given.err.split("To translate")[0]) == (0, False)
    assert "derived" in command("translate", tmp_path / "2", trees["dev"][0]).err
    assert run("dependency", (brackets, target), "3").is_one_line_error(
        "a.en.ptb, line 1", "no heads"
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"preset": "dependency-sequences", "meta_size": 5}, "meta_size needs"),
        ({"preset": "dependency", "lexicalise_nodes": True}, "constituency"),
        ({"preset": "rnn", "num_units": 5}, "even"),
        ({"preset": "dl4mt", "tree_control": "chain"}, "no trees: leave out --tree-control"),
        ({"preset": "rnn", "parent_scaled_heads": 1}, "--encoder-type transformer"),
        ({"preset": "transformer", "parent_scaled_heads": 5}, "only 4 heads"),
        ({"preset": "dl4mt", "num_decoder_layers": 2}, "one layer"),
        ({"preset": "dl4mt", "parser": "spacy"}, "reads no trees"),
        (
            {"preset": "constituency", "max_attention_height": 0, "attend_to_leaves": False},
            "no node",
        ),
        ({"encoder_type": "tree"}, "FILE.py:CLASS"),
        ({"encoder_type": "absent.py:A"}, "cannot read the encoder"),
        ({"encoder_type": f"{EXAMPLE}:SyntacticGCN"}, "did you mean SyntacticGcn"),
        ({"encoder_type": f"{EXAMPLE}:SyntacticGcn", "encoder_options": "layer=1"}, "mean layers"),
        (
            {"encoder_type": f"{EXAMPLE}:SyntacticGcn", "encoder_options": "layers=0"},
            "cannot be '0'",
        ),
    ],
)
def test_impossible_settings_are_explained(tmp_path, trees, settings, message):
    with pytest.raises(rattan.RattanError, match=message):
        train(trees, tmp_path / "m", **settings)
    assert not (tmp_path / "m").exists()


def test_an_encoder_of_ones_own_trains_travels_and_runs_only_when_trusted(command, tmp_path, trees):
    file, out = Path(shutil.copy(EXAMPLE, tmp_path)), tmp_path / "m"
    settings = {"encoder_type": f"{file}:SyntacticGcn", "encoder_options": "layers=2,use-tags=true"}
    model = train(trees, out, precision="float32", **settings)
    assert len(model.network.encoder.layers) == 2
    assert {"nsubj", "VERB"} <= {*model.codec.syntax.labels, *model.codec.syntax.tags}
    expected = model.translate(rattan.read_trees(trees["dev"][0]))

    file.write_text(file.read_text() + "# changed\n")
    with pytest.raises(rattan.RattanError, match="another encoder file"):
        train(trees, out, **settings)
    file.unlink()
    translate = ["translate", out, trees["dev"][0], "--precision", "float32", "--device", "cpu"]
    assert command(*translate, "--trust-encoder").out.splitlines() == expected
    (out / "encoder.py").write_text("raise AssertionError('this ran')")
    assert command(*translate).is_one_line_error("--trust-encoder")
    assert command("info", out).status == 0


class Recurrent(rattan.CustomEncoder):
    """torch's own layers and buffers, beside Rattan's."""

    def __init__(self, settings, options, syntax):
        super().__init__(settings, options, syntax)
        self.map, self.gru = rattan.Linear(self.width, 8), torch.nn.GRU(8, self.width)
        self.register_buffer("mixing", torch.randn(self.width, self.width).T)

    def forward(self, embedded, source):
        states, _ = self.gru(self.map(embedded))
        return rattan.Encoded((states @ self.mixing).transpose(0, 1), source.is_real.T)


def test_an_own_encoder_of_plain_torch_trains_in_half_precision_and_resumes(tmp_path, corpus):
    for steps, name in ((2, "a.py"), (4, "moved.py")):
        file = write_lines(tmp_path / name, [f"from {__name__} import Recurrent"])
        settings = {"encoder_type": f"{file}:Recurrent", "precision": "bfloat16"}
        model = train(corpus, tmp_path / "m", num_train_steps=steps, **settings)
    again = rattan.load(tmp_path / "m", trust_encoder=True, device="cpu")
    assert torch.equal(again.network.encoder.mixing, model.network.encoder.mixing)


class Averaging(rattan.CustomEncoder):
    def forward(self, embedded, source):
        return rattan.Encoded(
            (embedded + self.mean(embedded, source)).transpose(0, 1), source.is_real.T
        )

    def mean(self, embedded, source):
        return (embedded * source.is_real[..., None]).sum(0) / source.is_real.sum(0).clamp(min=1)[
            :, None
        ]


class CountingPadding(Averaging):
    def mean(self, embedded, source):
        return embedded.mean(0)


class LosingGradient(Averaging):
    def mean(self, embedded, source):
        return super().mean(embedded, source).detach()


@pytest.mark.parametrize(
    "encoder", [Averaging, f"{EXAMPLE}:SyntacticGcn", "constituency", "bi"], ids=repr
)
def test_the_check_passes_a_sound_encoder(encoder):
    assert rattan.check_encoder(encoder) is None


@pytest.mark.parametrize(
    ("encoder", "message"),
    [(CountingPadding, "padding"), (LosingGradient, "gradient of source_emb")],
)
def test_the_check_finds_a_fault(encoder, message):
    with pytest.raises(rattan.RattanError, match=message):
        rattan.check_encoder(encoder)
