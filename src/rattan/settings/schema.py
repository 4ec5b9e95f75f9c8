"""The declarations of the settings. Flags, validation and the reference page derive from them."""

import re
from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, JsonValue, model_validator

# tensorflow/nmt spells "none" as an empty string.
_EmptyIsNone = BeforeValidator(lambda value: value or "none")

NO_LIMIT = 1_000_000
"""As a length, which no line can pass."""
LARGEST_SEED = 2**64 - 1
MAX_PARAMETERS = 2_000_000_000
PRODUCT_LIMITS = {
    # A Transformer's search takes time as the square of this.
    ("beam_width", "tgt_max_len_infer"): 20_000,
    ("beam_width", "infer_batch_size"): 100_000,
    ("learning_rate", "weight_decay"): 1,
}
_MAX_STEPS = 1_000_000_000
STACKED_ENCODERS = ("uni", "bi", "gnmt")
TREE_ENCODERS = ("constituency", "dependency", "dependency_sequences")
_BIGRU_ENCODERS = ("bigru", *TREE_ENCODERS)


@dataclass(frozen=True)
class Limit:
    """Where a value turns absurd. Unlike a Field's bounds, it does not bind a stored model."""

    most: float
    least: float | None = None

    def allows(self, number: float) -> bool:
        """Whether 0 is allowed, to turn something off, is for the Field to say."""
        return number <= self.most and (self.least is None or number == 0 or number >= self.least)

    def __str__(self) -> str:
        most = f"{self.most:,}"
        return f"at most {most}" if self.least is None else f"from {self.least:g} to {most}"


def _read_pairs(options: object) -> object:
    """A flag gives as NAME=VALUE,NAME=VALUE what a file or a program gives as a table."""
    if not isinstance(options, str):
        return options
    pairs = (pair.partition("=") for pair in re.split(r",\s*(?=[\w-]+=)", options) if pair)
    return {name: value for name, _, value in pairs}


def _read_list(values: object) -> object:
    return values.split(",") if isinstance(values, str) else values


Precision = Literal["auto", "float32", "bfloat16", "float16", "int8"]
TransformerFamily = Literal["rattan", "marian", "t5"]
TreeControl = Literal["none", "scrambled", "chain"]
LanguageCode = Annotated[str, Field(pattern=r"^[A-Za-z][\w-]*$")]


class Group(BaseModel):
    """Settings that belong together. The docstring under a field is its help."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,
    )


class TextSettings(Group):
    """Text"""

    src: LanguageCode | None = None
    """Source language code. Unset: taken from the file name, as in train.en."""
    tgt: LanguageCode | None = None
    """Target language code. Unset: taken from the file name."""
    subword_option: Annotated[Literal["none", "bpe", "unigram"], _EmptyIsNone] = "bpe"
    """The subwords to learn from the corpus, or none for whole words."""
    vocab_size: Annotated[int, Limit(1_000_000)] = Field(
        default_factory=lambda chosen: 50_000 if chosen["subword_option"] == "none" else 8_000, ge=4
    )
    """Most entries in a side's vocabulary. Unset: 8000 subwords or 50000 words."""
    min_word_count: Annotated[int | None, Limit(1_000_000)] = Field(default=None, ge=1)
    """Whole words seen less often become <unk>. Unset: 5, or less to cover 97.5% of the text."""
    vocab_prefix: str | None = None
    """Read whole-word vocabularies, a word a line, from PREFIX.SRC and PREFIX.TGT."""
    extend_vocab: Annotated[int, Limit(1_000_000)] = Field(default=0, ge=0)
    """In fine-tuning, add up to this many entries of the new corpus to each vocabulary."""
    share_vocab: bool = False
    """One vocabulary and one embedding for both sides."""
    src_max_len: Annotated[int, Limit(NO_LIMIT)] = Field(default=150, ge=1)
    """Longest source in training, in tokens."""
    tgt_max_len: Annotated[int, Limit(NO_LIMIT)] = Field(default=150, ge=1)
    """Longest target in training, in tokens."""
    long_pairs: Literal["drop", "truncate"] = "drop"
    """What becomes of a training pair past either limit. A tree is never truncated."""
    drop_bad_pairs: bool = False
    """Drop training pairs whose target is a copy of the source, or whose lengths cannot match."""
    augment: bool = False
    """Teach the model to copy numbers, names and placeholders, and add synthetic fragments and
    joined sentences. Tree encoders and given vocabularies go without."""
    parser: str | None = None
    """Parses plain text for a tree encoder: spacy:MODEL, spacy:FOLDER or stanza:LANGUAGE.
    Unset: the usual one for the source language."""

    @model_validator(mode="after")
    def _check_vocabulary(self) -> Self:
        if self.vocab_prefix and self.subword_option != "none":
            raise ValueError("vocab_prefix gives whole words: add --subword-option none")
        return self


class ModelSettings(Group):
    """Model"""

    num_units: Annotated[int, Limit(8192)] = Field(default=256, ge=1)
    """Width of embeddings and states."""
    num_layers: Annotated[int, Limit(100)] = Field(default=2, ge=1)
    """Depth of the encoder and of the decoder."""
    num_encoder_layers: Annotated[int, Limit(100)] = Field(
        default_factory=lambda chosen: chosen["num_layers"], ge=1
    )
    """Depth of the encoder; a bi encoder gives half to each direction. Unset: num_layers."""
    attention: Annotated[
        Literal["none", "dot", "luong", "scaled_luong", "bahdanau", "normed_bahdanau"], _EmptyIsNone
    ] = "scaled_luong"
    """How a recurrent decoder scores source positions."""
    attention_architecture: Literal["standard", "gnmt", "gnmt_v2", "conditional", "transformer"] = (
        "standard"
    )
    """The decoder: tensorflow/nmt's three, dl4mt's conditional GRU, or the Transformer's."""
    num_decoder_layers: Annotated[int, Limit(100)] = Field(
        default_factory=lambda chosen: (
            1 if chosen["attention_architecture"] == "conditional" else chosen["num_layers"]
        ),
        ge=1,
    )
    """Depth of the decoder. Unset: num_layers, or 1 for the conditional decoder."""
    unit_type: Literal["lstm", "gru", "layer_norm_lstm"] = "lstm"
    """The recurrent cell. Preset rnn, dl4mt's parts and the tree encoders have their own."""
    encoder_type: str = Field(
        default_factory=lambda chosen: "gnmt" if chosen["num_encoder_layers"] % 2 else "bi",
        pattern=rf"^({'|'.join(STACKED_ENCODERS + _BIGRU_ENCODERS)}|transformer|.+\.py:\w+)$",
    )
    """uni, bi, gnmt, bigru, constituency, dependency, dependency_sequences, transformer, or your
    own as FILE.py:CLASS. Unset: bi, or gnmt at an odd depth."""
    num_heads: Annotated[int, Limit(128)] = Field(default=4, ge=1)
    """Attention heads in a Transformer's layer."""
    feedforward_size: Annotated[int, Limit(65_536)] = Field(
        default_factory=lambda chosen: 2 * chosen["num_units"], ge=1
    )
    """Inner width of a Transformer's feed-forward sublayer. Unset: twice num_units."""
    head_size: Annotated[int | None, Limit(8192)] = Field(default=None, ge=1)
    """Width of each of a Transformer's heads. Unset: num_units over num_heads."""
    activation: Literal["gelu", "relu", "swish", "gated_gelu"] = "gelu"
    """In a Transformer's feed-forward sublayer."""
    transformer_family: TransformerFamily = "rattan"
    """Whose Transformer it is. marian has biases, and its norms after the sublayers. t5 has
    root-mean-square norms and relative positions."""
    parent_scaled_heads: Annotated[int, Limit(128)] = Field(default=0, ge=0)
    """Dependency-aware attention (PASCAL): this many heads of a Transformer's first encoder layer
    weigh their scores by the distance from each word's parent."""
    src_embed_size: Annotated[int | None, Limit(8192)] = Field(default=None, ge=1)
    """Width of the source embeddings, which a matrix then maps to num_units. Unset: num_units,
    or the size of the vectors of embed_prefix."""
    tgt_embed_size: Annotated[int | None, Limit(8192)] = Field(default=None, ge=1)
    """The same for the target."""
    layer_norm: bool = Field(
        default_factory=lambda chosen: (
            "transformer" in (chosen["encoder_type"], chosen["attention_architecture"])
        )
    )
    """Scale embeddings up by the root of their width, and layer-normalise what the encoder and the
    decoder put out. Unset: only with a Transformer."""
    residual: bool = False
    """The upper layers of tensorflow/nmt's stacks add their input to their output."""
    attention_query: Literal["current", "previous"] = "current"
    """Attend with the decoder state after or before it reads the last token."""
    output_attention: bool = True
    """The standard decoder predicts from its attention vector rather than its top layer."""
    pass_hidden_state: bool = True
    """Start the decoder from the encoder's final states, or from a bridge where it has none."""
    tie_projection: bool = True
    """The output projection shares its weights with the target embedding."""
    forget_bias: Annotated[float, Limit(10, -10)] = 1.0
    """Constant added to an LSTM's forget gate."""
    dropout: Annotated[float, Limit(0.99)] = Field(default=0.3, ge=0, lt=1)
    """Share dropped in training of each cell's input, or of each Transformer sublayer's output."""
    word_dropout: Annotated[float, Limit(0.99)] = Field(default=0.0, ge=0, lt=1)
    """Share of tokens whose whole embedding is dropped in training."""
    init_op: Literal["uniform", "glorot_uniform", "glorot_normal", "orthogonal", "fan_in"] = (
        "uniform"
    )
    """How weights start. orthogonal is dl4mt's: square matrices so, others normal with 0.01.
    fan_in is normal, with a variance of 1 over the number of inputs."""
    init_weight: Annotated[float, Limit(10, 1e-6)] = Field(default=0.1, gt=0)
    """Bound of the uniform start."""
    bigru_ratio: Annotated[float, Limit(4)] = Field(default=0.5, gt=0)
    """Width of each direction of the BiGRU, as a multiple of num_units. It is for the bigru encoder
    and the tree encoders; in an encoder of your own it is always 0.5."""
    use_bigru: bool = True
    """A tree encoder reads its words through a BiGRU first."""
    tree_residual: bool = False
    """A tree encoder adds each word's vector to its tree state. Other encoders ignore it."""
    tree_control: TreeControl = "none"
    """For a control experiment, scramble every tree or replace it by a chain, in training and in
    translating."""
    meta_size: Annotated[int | None, Limit(4096)] = Field(default=None, ge=1)
    """Size of z, from which a tree cell's parameters are made. Unset: static parameters."""
    recurrent_meta: bool = False
    """With meta_size, the dependency encoder's z also depends on the z of a word's head and
    sibling. Other encoders ignore it."""
    max_attention_height: Annotated[int | None, Limit(10_000)] = Field(default=None, ge=0)
    """The constituency encoder offers only nodes this high at most; 0 is the leaves."""
    attend_to_leaves: bool = True
    """The constituency encoder offers its leaves to attention as well as its phrases."""
    lexicalise_nodes: bool = False
    """Each phrase of the constituency encoder also carries a word vector."""
    encoder_options: Annotated[dict[str, JsonValue], BeforeValidator(_read_pairs)] = {}
    """The settings of an encoder of your own, as NAME=VALUE,NAME=VALUE."""

    @property
    def custom_encoder(self) -> tuple[str, str] | None:
        """Its file and its class."""
        file, colon, name = self.encoder_type.rpartition(":")
        return (file, name) if colon else None

    @property
    def has_transformer(self) -> bool:
        return "transformer" in (self.encoder_type, self.attention_architecture)

    @property
    def is_whole_transformer(self) -> bool:
        return self.encoder_type == self.attention_architecture == "transformer"

    @property
    def attention_width(self) -> int:
        """Of all a Transformer's heads together."""
        return self.num_heads * self.head_size if self.head_size else self.num_units

    @property
    def units_per_direction(self) -> int:
        """Of the BiGRU. An own encoder's code counts on both together being num_units wide."""
        if self.custom_encoder:
            return self.num_units // 2
        return max(1, round(self.bigru_ratio * self.num_units))

    @property
    def attends_to_words(self) -> bool:
        return self.attention != "none" and self.attend_to_leaves

    @property
    def passes_state(self) -> bool:
        """The encoder's final states are the decoder's start."""
        same_depth = self.num_encoder_layers == self.num_decoder_layers
        return self.pass_hidden_state and same_depth and not self.has_bridge

    @property
    def has_bridge(self) -> bool:
        """The decoder starts from a learnt function of the mean annotation."""
        if self.attention_architecture == "transformer":
            return False
        is_conditional = self.attention_architecture == "conditional"
        return self.pass_hidden_state and (
            is_conditional or self.encoder_type not in STACKED_ENCODERS
        )

    @model_validator(mode="after")
    def _check_tree_encoder(self) -> Self:
        owners = {
            "use_bigru": TREE_ENCODERS,
            "meta_size": ("constituency", "dependency"),
            "max_attention_height": ("constituency",),
            "attend_to_leaves": ("constituency",),
            "lexicalise_nodes": ("constituency",),
            "encoder_options": ("FILE.py:CLASS",),
        }
        for name, encoders in owners.items():
            is_set = getattr(self, name) != ModelSettings.model_fields[name].default
            if is_set and not self.custom_encoder and self.encoder_type not in encoders:
                raise ValueError(f"{name} needs --encoder-type {' or '.join(encoders)}")
        if self.encoder_type in _BIGRU_ENCODERS and self.bigru_ratio == 0.5 and self.num_units % 2:
            raise ValueError("num_units must be even, since each direction of a BiGRU has half")
        if self.max_attention_height == 0 and not self.attend_to_leaves:
            raise ValueError("max_attention_height 0 without attend_to_leaves leaves no node")
        return self

    @model_validator(mode="after")
    def _check_architecture(self) -> Self:
        if self.encoder_type == "bi" and self.num_encoder_layers % 2:
            raise ValueError(
                f"a bi encoder needs an even number of layers, not {self.num_encoder_layers}: "
                "change --num-layers, or use --encoder-type gnmt"
            )
        if self.attention_architecture == "conditional" and self.num_decoder_layers > 1:
            raise ValueError(
                "the conditional decoder has one layer: leave num_decoder_layers unset"
            )
        is_usual = (self.num_heads, self.feedforward_size) == (4, 2 * self.num_units)
        if not (is_usual or self.has_transformer or self.custom_encoder):
            raise ValueError("num_heads and feedforward_size need --preset transformer")
        for name in (
            () if self.is_whole_transformer else ("head_size", "activation", "transformer_family")
        ):
            if getattr(self, name) != ModelSettings.model_fields[name].default:
                raise ValueError(f"{name} needs --preset transformer")
        if self.parent_scaled_heads and self.encoder_type != "transformer":
            raise ValueError("parent_scaled_heads needs --encoder-type transformer")
        if self.parent_scaled_heads > self.num_heads:
            raise ValueError(
                f"a layer has only {self.num_heads} heads: "
                "lower --parent-scaled-heads, or raise --num-heads"
            )
        if self.has_transformer and (self.num_units % 2 or self.attention_width % self.num_heads):
            raise ValueError(
                f"a Transformer's num_units must be even and a multiple of its {self.num_heads} "
                "heads: change --num-units or --num-heads"
            )
        if self.attention == "none" and not (self.passes_state or self.has_bridge):
            raise ValueError(
                "without attention the decoder sees the source only through pass_hidden_state, "
                "which must be on, at equal depths: fix that, or choose an --attention"
            )
        if self.attention == "none" and self.attention_architecture != "standard":
            raise ValueError(
                f"attention_architecture {self.attention_architecture} needs an --attention"
            )
        return self


class TrainingSettings(Group):
    """Training"""

    adapt: bool = True
    """Fit the settings that are not given to the corpus and the machine, in place of the defaults
    shown here. The presets of published recipes turn it off."""
    minutes: Annotated[float | None, Limit(1_000_000, 0.001)] = Field(default=None, gt=0)
    """End within this many minutes, running through the whole schedule faster if need be."""
    corpus_weights: Annotated[
        tuple[Annotated[float, Field(gt=0)], ...],
        BeforeValidator(_read_list),
        Limit(1_000_000, 1e-6),
    ] = ()
    """For each training corpus, how often its pairs are seen, as in 3,1. Unset: all alike."""
    pretrain_embeddings: bool = False
    """Start the embeddings from counts of each token's neighbours and translations in the corpus.
    Models with embed_prefix, or with embeddings of another width, go without."""
    embed_prefix: str | None = None
    """Start the embeddings from GloVe or word2vec text in PREFIX.SRC, PREFIX.TGT or both."""
    freeze_embeddings: bool = False
    """Leave the vectors of embed_prefix as they are."""
    lora_rank: Annotated[int, Limit(1024)] = Field(default=0, ge=0)
    """In fine-tuning a Transformer, freeze its matrices and learn an update of this rank to each
    (LoRA); 0 trains all weights."""
    num_train_steps: Annotated[int, Limit(_MAX_STEPS)] = Field(default=12_000, ge=1)
    """Number of updates. Raise it to train an existing model further."""
    batch_size: Annotated[int, Limit(100_000)] = Field(default=64, ge=1)
    """Sentence pairs in a batch."""
    batch_tokens: Annotated[int | None, Limit(1_000_000)] = Field(default=None, ge=1)
    """Fill batches to this many tokens a side, padding included, in place of batch_size."""
    accumulation_steps: int = Field(default=1, ge=1, le=10_000)
    """Gradient accumulation: the number of batches in each update."""
    optimizer: Literal["sgd", "adam", "adadelta", "muon"] = "adam"
    """The update rule. muon leaves embeddings, biases and gains to adam."""
    num_buckets: Annotated[int, Limit(1000)] = Field(
        default_factory=lambda chosen: (
            5 if (chosen.get("unit_type"), chosen["optimizer"]) == ("gru", "sgd") else 0
        ),
        ge=0,
    )
    """Draw each batch from one of this many ranges of length, up to src_max_len; 0 draws it from
    one exact length, which wastes no padding. Unset: 0, or 5 for GRUs under sgd, which need it."""
    learning_rate: Annotated[float, Limit(100, 1e-12)] = Field(
        default_factory=lambda chosen: 1.0 if chosen["optimizer"] in ("sgd", "adadelta") else 0.001,
        gt=0,
    )
    """The learning rate before warm-up and decay. Unset: 0.001, or 1 for sgd and adadelta."""
    momentum: float = Field(default=0.0, ge=0, lt=1)
    """Momentum of sgd."""
    weight_decay: Annotated[float, Limit(10)] = Field(default=0.0, ge=0)
    """Each update shrinks the matrices and embeddings by this times the learning rate."""
    label_smoothing: float = Field(default=0.0, ge=0, lt=1)
    """Share of each label that is spread over the whole vocabulary."""
    warmup_steps: Annotated[int, Limit(_MAX_STEPS)] = Field(default=0, ge=0)
    """Updates over which the learning rate rises from a hundredth of its value."""
    warmup_scheme: Literal["t2t", "linear"] = "t2t"
    """Shape of the warm-up: t2t is exponential."""
    decay_scheme: Annotated[
        Literal["none", "luong234", "luong5", "luong10", "linear"], _EmptyIsNone
    ] = "luong234"
    """Halve the learning rate in 4 stages over the last third, or in 5 or 10 over the last half,
    or lower it steadily to zero."""
    max_gradient_norm: Annotated[float, Limit(1_000_000, 1e-6)] = Field(default=5.0, ge=0)
    """Clip the gradient to this global norm; 0 turns clipping off."""
    average_weights: bool = True
    """Validate and keep a running average of the weights, mostly of the last tenth of the updates.
    Training itself is the same either way."""
    steps_per_stats: Annotated[int, Limit(_MAX_STEPS)] = Field(default=100, ge=1)
    """Updates between rows of metrics.jsonl. A checkpoint comes every ten rows."""
    steps_per_external_eval: Annotated[int, Limit(_MAX_STEPS)] = Field(
        default_factory=lambda chosen: 10 * chosen["steps_per_stats"], ge=1
    )
    """Updates between validations on the dev set. Unset: 10 times steps_per_stats."""
    best_metric: Literal["bleu", "perplexity"] = "bleu"
    """The dev figure that picks the weights to keep."""
    patience: Annotated[int, Limit(_MAX_STEPS)] = Field(default=5, ge=0)
    """Early stopping: end after this many validations without a new best; 0 turns it off."""
    random_seed: Annotated[int, Limit(LARGEST_SEED)] = Field(default=1, ge=0)
    """Seed of the starting weights, the batches and dropout."""
    processes: Annotated[int | None, Limit(256)] = Field(default=None, ge=1)
    """On a CPU, the processes that share each batch and the threads. Unset: as many as pay."""
    compile: Literal["auto", "on", "off"] = "auto"
    """Compile the recurrent steps. auto does so when the run is long enough to repay the wait."""

    @model_validator(mode="after")
    def _check_weights(self) -> Self:
        if self.corpus_weights and max(self.corpus_weights) > 1000 * min(self.corpus_weights):
            raise ValueError("corpus_weights may differ by a factor of 1000 at most")
        return self

    @model_validator(mode="after")
    def _check_momentum(self) -> Self:
        if self.momentum and self.optimizer != "sgd":
            raise ValueError(f"momentum belongs to --optimizer sgd, not {self.optimizer}")
        return self


class SearchSettings(Group):
    """Search"""

    infer_mode: Literal["greedy", "beam_search", "sample"] = "beam_search"
    """How to search. Giving beam_width or sampling_temperature alone selects its mode."""
    beam_width: int = Field(default=5, ge=0, le=1000)
    """Hypotheses kept for each sentence; 0 is greedy search."""
    length_penalty: Literal["gnmt", "average"] = "gnmt"
    """Beam scores are divided by (5 + length) / 6, or by the length."""
    length_penalty_weight: Annotated[float, Limit(5)] = Field(default=1.0, ge=0)
    """The power to which that divisor is raised; 0 turns the penalty off."""
    coverage_penalty_weight: Annotated[float, Limit(100)] = Field(default=0.0, ge=0)
    """Weight of the beam's penalty for source tokens that got little attention."""
    sampling_temperature: Annotated[float, Limit(1000, 1e-6)] = Field(default=1.0, gt=0)
    """Logits are divided by this before sampling."""
    block_ngram_repeat: Annotated[int, Limit(100)] = Field(default=0, ge=0)
    """No run of this many tokens may come twice in an output; 0 allows any."""
    split_sentences: bool = True
    """Translate each sentence of a line apart. A very long line is split either way."""
    copy_unknown: bool = True
    """A whole-word model with attention writes the source word that it attends to, not <unk>."""
    tgt_max_len_infer: Annotated[int | None, Limit(2000)] = Field(default=None, ge=1)
    """Longest output of each sentence or part, in tokens. Unset: twice its source's, plus 10."""
    infer_batch_size: Annotated[int | None, Limit(100_000)] = Field(default=None, ge=1)
    """Most sentences translated at once. Unset: as many as suit the device."""

    @model_validator(mode="after")
    def _check_beam(self) -> Self:
        if self.infer_mode == "beam_search" and not self.beam_width:
            raise ValueError("infer_mode beam_search needs a --beam-width above 0")
        return self


class MachineSettings(Group):
    """Machine"""

    device: str = Field(default="auto", pattern=r"^(auto|cpu|mps|cuda(:(0|[1-9]\d?))?)$")
    """cpu, cuda, cuda:N or mps. auto takes a GPU if there is one."""
    threads: Annotated[int | None, Limit(1024)] = Field(default=None, ge=1, le=4096)
    """CPU threads to compute with. Unset: one a core."""
    precision: Precision = "auto"
    """Mixed precision: the number format of matmuls. auto is the fastest; int8 only translates."""
    cuda_graphs: bool = True
    """Replay a GPU's work as CUDA graphs, which is much faster and takes more memory."""


class Settings(MachineSettings, SearchSettings, TrainingSettings, ModelSettings, TextSettings):
    """All that decides what `train` does, apart from the corpus."""

    @model_validator(mode="after")
    def _check_across_groups(self) -> Self:
        if self.coverage_penalty_weight and self.attention == "none":
            raise ValueError("coverage_penalty_weight needs a model with attention")
        if self.tie_projection and self.tgt_embed_size not in (None, self.num_units):
            raise ValueError("a tgt_embed_size other than num_units needs --tie-projection false")
        if self.share_vocab and self.src_embed_size != self.tgt_embed_size:
            raise ValueError("share_vocab needs src_embed_size and tgt_embed_size to be equal")
        if self.lora_rank and (
            self.embed_prefix
            or self.src_embed_size
            or self.tgt_embed_size
            or self.parent_scaled_heads
            or not self.is_whole_transformer
        ):
            raise ValueError("lora_rank needs a plain Transformer, without pretrained vectors")
        if self.freeze_embeddings and not self.embed_prefix:
            raise ValueError("freeze_embeddings needs --embed-prefix")
        return self

    @property
    def pretrains_embeddings(self) -> bool:
        are_as_wide = {self.src_embed_size, self.tgt_embed_size} <= {None, self.num_units}
        return self.pretrain_embeddings and are_as_wide and not self.embed_prefix


GROUPS = (TextSettings, ModelSettings, TrainingSettings, SearchSettings, MachineSettings)
