"""ResNet-18 without its classifier, and its ImageNet weights.

Batch normalisation keeps ImageNet's statistics, folded into a scale and a bias, since the rows of a rollout are too
alike to give better ones.
"""

from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import safetensors.numpy
from flax.traverse_util import flatten_dict

from render.common.errors import UserError
from train.networks.encoders import Obs, is_image, unit_range

NAME = "ResNet18"  # of the module, wherever it lies among the parameters
REPOSITORY = "timm/resnet18.a1_in1k"
_FILE = "model.safetensors"
_STAGE_CHANNELS = (64, 128, 256, 512)
_IMAGENET_MEAN = np.array([[[[0.485, 0.456, 0.406]]]], np.float32)
_IMAGENET_STD = np.array([[[[0.229, 0.224, 0.225]]]], np.float32)
_BATCH_NORM_EPSILON = 1e-5


class _Affine(nn.Module):
    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        scale = self.param("scale", nn.initializers.ones, x.shape[-1:])
        bias = self.param("bias", nn.initializers.zeros, x.shape[-1:])
        return x * scale[None, None, None] + bias[None, None, None]


class ResNet18(nn.Module):
    """From RGB images (N, height, width, 3) in [0, 1] to maps (N, height / 32, width / 32, 512).

    Its layers have torch's names. Its own initial weights are zeros, for `load_weights` to replace.
    """

    @nn.compact
    def __call__(self, rgb: jax.Array) -> jax.Array:
        x = (rgb - _IMAGENET_MEAN) / _IMAGENET_STD
        x = nn.relu(_Affine(name="bn1")(_convolution("conv1", 64, size=7, stride=2)(x)))
        x = nn.max_pool(x, (3, 3), strides=(2, 2), padding=((1, 1), (1, 1)))
        for stage, channels in enumerate(_STAGE_CHANNELS, 1):
            x = _block(f"layer{stage}.0", x, channels, stride=1 if stage == 1 else 2)
            x = _block(f"layer{stage}.1", x, channels, stride=1)
        return x


def _block(name: str, x: jax.Array, channels: int, stride: int) -> jax.Array:
    residual = nn.relu(_Affine(name=f"{name}.bn1")(_convolution(f"{name}.conv1", channels, 3, stride)(x)))
    residual = _Affine(name=f"{name}.bn2")(_convolution(f"{name}.conv2", channels, 3, 1)(residual))
    if stride > 1:
        x = _Affine(name=f"{name}.downsample.1")(_convolution(f"{name}.downsample.0", channels, 1, stride)(x))
    return nn.relu(x + residual)


def _convolution(name: str, channels: int, size: int, stride: int) -> nn.Conv:
    zeros = nn.initializers.zeros
    return nn.Conv(channels, (size, size), stride, padding=size // 2, use_bias=False, kernel_init=zeros, name=name)


def feature_maps(obs: Obs) -> Obs:
    """Return the observation with maps (N, pictures, rows, columns, 512) for its images. Call it in a compact module.

    One network serves every camera. Each frame of a stack is a picture, and so is each channel of an image that is not
    RGB, such as depth.
    """
    resnet = ResNet18(name=NAME)
    maps = {}
    for name, entry in obs.items():
        if is_image(entry.shape[1:]):
            image = unit_range(entry)
            if image.shape[3] % 3:
                image = image.repeat(3, axis=3)
            batch, height, width, _ = image.shape
            pictures = jnp.moveaxis(image.reshape(batch, height, width, -1, 3), 3, 1)
            features = resnet(pictures.reshape(-1, height, width, 3))
            maps[name] = features.reshape(batch, -1, *features.shape[1:])
    return obs | maps


def load_weights(source: str) -> dict[str, np.ndarray]:
    """Load the parameters of `ResNet18`, by names such as "conv1/kernel".

    Args:
        source: A .safetensors file with timm's or torchvision's names, or a folder with model.safetensors. If it is
            empty, timm's is taken from Hugging Face, or from that library's cache.
    """
    path = Path(source) if source else _download()
    if path.is_dir():
        path /= _FILE
    if not path.is_file():
        raise UserError(f"--weights {path}: no such file; give {REPOSITORY}'s {_FILE}, or its folder")
    try:
        tensors = safetensors.numpy.load_file(path)
    except (safetensors.SafetensorError, TypeError) as error:
        raise UserError(f"--weights {path}: not a .safetensors file that can be read ({error})") from None

    def take(name: str, shape: tuple[int, ...]) -> np.ndarray:
        found = tensors.pop(name).astype(np.float32) if name in tensors else None
        if found is None or found.shape != shape:
            problem = "is missing" if found is None else f"is {found.shape}, not {shape}"
            raise UserError(f"--weights {path} do not fit ResNet-18: {name} {problem}")
        return found

    picture = jax.ShapeDtypeStruct((1, 32, 32, 3), np.float32)
    shapes = jax.eval_shape(lambda x: ResNet18().init(jax.random.key(0), x), picture)["params"]
    weights = {}
    for layer, params in shapes.items():
        if "kernel" in params:
            height, width, inputs, outputs = params["kernel"].shape
            weights[layer] = {"kernel": take(f"{layer}.weight", (outputs, inputs, height, width)).transpose(2, 3, 1, 0)}
        else:
            shape = params["scale"].shape
            scale = take(f"{layer}.weight", shape) / np.sqrt(take(f"{layer}.running_var", shape) + _BATCH_NORM_EPSILON)
            bias = take(f"{layer}.bias", shape) - scale * take(f"{layer}.running_mean", shape)
            weights[layer] = {"scale": scale, "bias": bias}

    unused = [name for name in tensors if name.startswith("layer") and not name.endswith("num_batches_tracked")]
    if unused:
        raise UserError(f"--weights {path} do not fit ResNet-18, which has no {min(unused)}")
    return flatten_dict(weights, sep="/")


def _download() -> Path:
    import huggingface_hub  # only here, since it is slow to import

    try:
        return Path(huggingface_hub.hf_hub_download(REPOSITORY, _FILE))
    except Exception as error:  # the hub's client raises many kinds, and those of its HTTP library
        raise UserError(
            f"cannot download {REPOSITORY} from Hugging Face ({type(error).__name__}); "
            f"fetch its {_FILE} elsewhere, and give it with --weights"
        ) from None
