"""The Transformer's sines and cosines, for graphs whose nodes have coordinates."""

import torch
from jaxtyping import Float, Int, Real
from torch import Tensor

from gritformer.errors import GritformerError
from gritformer.validation import require_positive, whole


def grid_coordinates(*sides: int) -> Int[Tensor, "nodes axes"]:
    """The coordinates of a path's or a grid's nodes, numbered row by row."""
    axes = whole("The number of sides", len(sides))
    return torch.cartesian_prod(*(torch.arange(whole("A side", side)) for side in sides)).view(-1, axes)


def sinusoidal(
    coordinates: Real[Tensor, "nodes *axes"], channels: int, base: float = 10_000
) -> Float[Tensor, "nodes channels"]:
    """Each axis gets an equal share c of the channels: sin and cos of p / base^(2i/c), for i < c/2."""
    require_positive(base=base)
    coordinates, channels = torch.as_tensor(coordinates), whole("channels", channels)
    coordinates = coordinates[:, None] if coordinates.dim() == 1 else coordinates
    waves, spare = divmod(channels, 2 * coordinates.shape[1])
    if spare:
        raise GritformerError(
            f"Each axis takes sines and cosines, so channels must be a multiple of "
            f"{2 * coordinates.shape[1]}, not {channels}."
        )
    dtype = torch.promote_types(coordinates.dtype, torch.get_default_dtype())
    exponents = torch.arange(waves, dtype=dtype, device=coordinates.device) / waves
    angles = coordinates[..., None] / base**exponents
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)
