"""Whether torch is installed, and on which device it runs."""

import importlib

from morphora.messages.errors import InputError

INSTALL = "Install it with: pip install 'morphora[network]'"


def has_torch() -> bool:
    """Say whether torch can be imported. This imports it, which takes a second or two."""
    try:
        importlib.import_module("torch")
    except ImportError:
        return False
    return True


def choose_device(device: str) -> str:
    """Return torch's name for a device. "auto" is a CUDA device if torch has one, or the CPU."""
    if not has_torch():
        raise InputError(f"A network needs PyTorch, which is not installed. {INSTALL}")
    import torch

    if device == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    try:
        torch.empty(1, device=device).cpu()
    except (RuntimeError, AssertionError, TypeError, ImportError):
        raise InputError(
            f'PyTorch cannot use device={device!r} on this computer; expected "auto", "cpu", or a '
            'GPU that it has, such as "cuda".'
        ) from None
    return device
