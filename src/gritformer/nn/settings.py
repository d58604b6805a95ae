"""Everything that shapes a GRIT, apart from its inputs and outputs."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, model_validator

Probability = Annotated[float, Field(ge=0, lt=1)]
Pooling = Literal["sum", "mean", "both"]


class LayerSettings(BaseModel):
    """One layer. The defaults are the paper's model, without dropout."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    width: PositiveInt = 64
    heads: PositiveInt = 8
    dropout: Probability = 0.0
    attention_dropout: Probability = 0.0
    activation: Literal["relu", "gelu"] = "relu"
    norm: Literal["batch", "layer"] = "batch"
    degree: Literal["scaler", "encoding", "none"] = "scaler"
    pair_update: bool = True
    attention: Literal["grit", "graphormer"] = "grit"

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"heads ({self.heads}) must divide width ({self.width})")
        return self


class GRITSettings(LayerSettings):
    """The whole model. The defaults are the paper's size for ZINC."""

    layers: PositiveInt = 10
    steps: PositiveInt = 21
    encoding: Literal["rrwp", "rwse", "spd"] = "rrwp"
    # None attends to the whole graph, and "walk" to the nodes that a walk or an in-edge reaches.
    hops: PositiveInt | Literal["walk"] | None = None
    max_pairs_per_node: PositiveInt | None = None
    pooling: Pooling = "sum"
    # "mlp" scales its hidden rows to unit length, as the authors' does; "plain" does not.
    head: Literal["tapered", "mlp", "plain"] = "tapered"
    head_layers: PositiveInt = 3

    @model_validator(mode="after")
    def _cap_needs_hops(self) -> Self:
        if self.max_pairs_per_node is not None and not isinstance(self.hops, int):
            raise ValueError("max_pairs_per_node needs hops to be a number")
        return self
