"""Loading a network for pictures by name, and running it. Only this module needs PyTorch."""

import hashlib
import inspect
import threading
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

import numpy as np

from morphora.features.pretrained.framing import Framing
from morphora.messages.errors import InputError
from morphora.messages.extras import needing
from morphora.messages.wording import listed
from morphora.numerics.arrays import Array

# What a network gives: a class token and then patch tokens, those alone, or a map of channels.
Layout = Literal["class token", "patches", "map"]

# What changes a network's answers, and does not show in the shapes of its weights.
_SETTINGS = "num_attention_heads", "hidden_act", "layer_norm_eps"
_loading = threading.Lock()


@dataclass(frozen=True)
class Network:
    """A model, and the SHA-256 of its settings and of the weights that its checkpoint holds.

    Loading draws the `absent` weights at random. They are set to NaN, so that any use shows.
    """

    source: str
    model: Any
    digest: str
    absent: tuple[str, ...]

    def tokens(self, pictures: Array, layout: Layout) -> tuple[Array, Array]:
        """For `(n, 3, height, width)`, return the class tokens, if any, and the patch tokens."""
        found = self._outputs(pictures)
        if layout == "class token":
            return found[:, 0], found[:, -self._patch_count(pictures) :]
        patches = found.reshape(*found.shape[:2], -1).mT if layout == "map" else found
        return patches[:, 0, :0], patches

    def framing(self) -> Framing:
        """Read the checkpoint's preprocessing, with its processor's defaults for what it omits."""
        from transformers.models.auto import image_processing_auto as auto

        try:
            settings = None
            if auto.get_image_processor_config(self.source):
                load = auto.AutoImageProcessor.from_pretrained
                settings = load(self.source, trust_remote_code=False).to_dict()
            return Framing.of(settings, getattr(self.model.config, "image_size", None))
        except (OSError, ValueError, KeyError, TypeError, ImportError) as error:
            raise InputError(
                f"The preprocessor_config.json of {self.source} could not be followed; expected "
                f"an image processor's size, mean and deviation for three channels. {error}"
            ) from error

    def layout(self, framing: Framing) -> Layout:
        """Try a picture twice, and refuse a network that cannot give one answer for it."""
        picture = framing(np.random.default_rng(0).random((3, 16, 16), np.float32))[None]
        try:
            found, again = self._outputs(picture), self._outputs(picture)
        except (ValueError, TypeError, AttributeError, RuntimeError) as error:
            size = "×".join(map(str, framing.size))
            raise InputError(
                f"{self.source} is a {self.model.config.model_type} model that fails on a colour "
                f"picture of {size} pixels; expected a network for pictures, such as "
                f"facebook/dinov2-small, whose preprocessor_config.json gives its size. {error}"
            ) from error
        if not np.isfinite(found).all():
            cause = f"lacks the weights {listed(self.absent)}" if self.absent else "gives NaN"
            raise InputError(
                f"{self.source} {cause}; expected a checkpoint with every weight that its "
                "features need. Check that its config.json belongs to its weights."
            )
        if not np.allclose(found, again, atol=1e-4 * np.abs(found).max()):
            raise InputError(
                f"{self.source} gives other features each time that it sees a picture; expected "
                "a network that draws nothing at random, such as facebook/dinov2-small."
            )
        if found.ndim == 4:
            return "map"
        return "class token" if 0 < self._patch_count(picture) < found.shape[1] else "patches"

    def _outputs(self, pictures: Array) -> Array:
        import torch

        given = {"pixel_values": torch.from_numpy(pictures)}
        if "noise" in inspect.signature(self.model.forward).parameters:
            # A masked autoencoder sorts its patches by this, and would otherwise shuffle them.
            given["noise"] = torch.arange(self._patch_count(pictures)).expand(len(pictures), -1)
        with torch.inference_mode():
            return np.asarray(self.model(**given).last_hidden_state.float().numpy())

    def _patch_count(self, pictures: Array) -> int:
        patch = getattr(self.model.config, "patch_size", None)
        return int(np.prod(np.array(pictures.shape[2:]) // patch)) if patch else 0


def network(source: str) -> Network:
    """Load a model from a folder or from the Hugging Face hub. None of its own code is run."""
    with _loading:
        return _load(source)


@lru_cache(2)
def _load(source: str) -> Network:
    with needing("pretrained", "A pretrained network"):
        import torch  # noqa: F401
        from transformers import AutoModel
    try:
        model, report = AutoModel.from_pretrained(
            source, use_safetensors=True, trust_remote_code=False, output_loading_info=True
        )
    except (ImportError, OSError, ValueError, RuntimeError) as error:
        raise InputError(
            f"The network {source!r} could not be loaded; expected a name on the Hugging Face hub, "
            "or a folder with config.json and safetensors weights. If a model's folder has moved, "
            f"name it with --pretrained or set_params(pretrained=...). {error}"
        ) from error
    absent = {k: w for k, w in model.named_parameters() if k in report["missing_keys"]}
    for weights in absent.values():
        weights.data.fill_(np.nan)
    model = getattr(model, "vision_model", model)  # As in CLIP, which also has a part for text.
    if hasattr(model.config, "mask_ratio"):
        model.config.mask_ratio = 0.0
    digest = hashlib.sha256(repr([getattr(model.config, key, None) for key in _SETTINGS]).encode())
    held = (w.float().numpy() for w in model.state_dict().values() if not w.isnan().any())
    # Sorted by content, since the names of the weights differ between releases of the library.
    for part in sorted(hashlib.sha256(weights.tobytes()).digest() for weights in held):
        digest.update(part)
    return Network(source, model.float().eval(), digest.hexdigest(), tuple(absent))
