"""The families on the packed graph: where each keeps its tensors, and how its heads are made."""

from dataclasses import dataclass, field, replace

from tritonpack.checkpoint.purpose import Head


@dataclass(frozen=True)
class Family:
    """The defaults are BERT's. A part that a family lacks has the name None."""

    prefix: str
    layer: str = "encoder.layer.{}."
    words: str = "embeddings.word_embeddings"
    positions: str | None = "embeddings.position_embeddings"
    token_types: str | None = "embeddings.token_type_embeddings"
    entry_norm: str = "embeddings.LayerNorm"
    projection: str | None = None
    """Widens the embeddings, where they are narrower than the layers."""
    qkv: tuple[str, ...] = ("attention.self.query", "attention.self.key", "attention.self.value")
    """Three tensors, or one that holds all three."""
    attention_out: str = "attention.output.dense"
    attention_norm: str = "attention.output.LayerNorm"
    up: str = "intermediate.dense"
    down: str = "output.dense"
    feed_forward_norm: str = "output.LayerNorm"
    exit_norm: str | None = None
    distance_bias: str | None = None
    modern: bool = False
    """Norms come first, positions are rotary, some layers are local, the feed-forward is gated."""
    settings: dict[str, str] = field(default_factory=dict)
    """The config's names for BERT's settings, where they differ."""
    fixed_epsilon: float | None = None
    heads: dict[Head, tuple[str, ...]] = field(default_factory=dict)
    """Each head's steps: a linear layer's or a norm's name, or an activation after "!"."""


def _heads(*sequence: str, before: tuple[str, ...] = (), spans: str = "qa_outputs") -> dict[Head, tuple[str, ...]]:
    return {
        "SequenceClassification": (*before, *sequence),
        "TokenClassification": (*before, "classifier"),
        "QuestionAnswering": (*before, spans),
    }


_ROBERTA = Family("roberta", heads=_heads("classifier.dense", "!tanh", "classifier.out_proj"))

FAMILIES = {
    "bert": Family("bert", heads=_heads("{prefix}pooler.dense", "!tanh", "classifier")),
    "distilbert": Family(
        "distilbert",
        layer="transformer.layer.{}.",
        token_types=None,
        qkv=("attention.q_lin", "attention.k_lin", "attention.v_lin"),
        attention_out="attention.out_lin",
        attention_norm="sa_layer_norm",
        up="ffn.lin1",
        down="ffn.lin2",
        feed_forward_norm="output_layer_norm",
        settings={"intermediate_size": "hidden_dim", "hidden_act": "activation"},
        fixed_epsilon=1e-12,
        heads=_heads("pre_classifier", "!relu", "classifier"),
    ),
    "roberta": _ROBERTA,
    "xlm-roberta": _ROBERTA,
    "camembert": _ROBERTA,
    "mpnet": replace(
        _ROBERTA,
        prefix="mpnet",
        token_types=None,
        qkv=("attention.attn.q", "attention.attn.k", "attention.attn.v"),
        attention_out="attention.attn.o",
        attention_norm="attention.LayerNorm",
        distance_bias="encoder.relative_attention_bias",
    ),
    "electra": Family(
        "electra", projection="embeddings_project", heads=_heads("classifier.dense", "!gelu", "classifier.out_proj")
    ),
    "modernbert": Family(
        "model",
        layer="layers.{}.",
        words="embeddings.tok_embeddings",
        positions=None,
        token_types=None,
        entry_norm="embeddings.norm",
        qkv=("attn.Wqkv",),
        attention_out="attn.Wo",
        attention_norm="attn_norm",
        up="mlp.Wi",
        down="mlp.Wo",
        feed_forward_norm="mlp_norm",
        exit_norm="final_norm",
        modern=True,
        settings={"hidden_act": "hidden_activation", "layer_norm_eps": "norm_eps"},
        heads=_heads(
            "classifier", before=("head.dense", "!{config.classifier_activation}", "head.norm"), spans="classifier"
        ),
    ),
}

BUFFERS = (r"(^|\.)(position_ids|token_type_ids)$",)
PRETRAINING = (
    r"(^|\.)pooler\.",
    r"^(cls|lm_head|vocab_transform|vocab_layer_norm|vocab_projector|head|decoder|predictions|sop_classifier)\.",
    r"^(discriminator_predictions|generator_predictions|generator_lm_head|lm_predictions|mask_predictions)\.",
)
"""Tensors that pre-training leaves in a checkpoint, and that no served answer depends on."""
TASK_HEADS = (r"^(classifier|pre_classifier|qa_outputs)\.",)
"""Passed over only where the encoder's own output was asked for."""
