"""One step of learning. The network runs in bfloat16 where the device has it, and on CUDA it is compiled."""

import logging

import torch
from torch import Tensor
from torch._dynamo.exc import BackendCompilerFailed

from hdanet.checkpoints import Checkpoint
from hdanet.network import HDANet
from hdanet.training.jpeg import TO_YCC
from hdanet.training.optimiser import Optimiser
from hdanet.training.perceptual import Perceptual
from hdanet.training.recipe import Recipe
from hdanet.types import DENOISERS

OUTLIER = 0.15  # a patch's error counts logarithmically past this
SHIFT = 12  # in pixels, down and across: it moves the edges of every shape of attention window
SHIFT_MARGIN = 4  # what lies this near a patch's edge, shifted or not, is not compared
SEAM_WEIGHT = 0.2


class Learner:
    def __init__(self, recipe: Recipe, start: HDANet | None, device: torch.device, compiled: bool = False) -> None:
        self._recipe, self._device = recipe, device
        self.network = _initial(recipe, start).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.optimiser = Optimiser(self.network)
        self._shifted = recipe.batch // 8 if recipe.model in DENOISERS else 0
        self._perceptual = Perceptual(recipe.vgg).to(device) if recipe.perceptual else None
        self._luma = TO_YCC[0].view(3, 1, 1).to(device)
        # Whatever the batch, the pixel-sharp pairs together weigh a sixteenth as much as the pictures.
        shares = [16 / recipe.batch] * recipe.batch + [1 / recipe.sharp_pairs] * recipe.sharp_pairs
        self._shares = torch.tensor(shares, device=device) / 17
        self._squared = torch.zeros((), device=device)  # a tensor, so that its schedule causes no recompiling
        self._loss, self._half = self.loss, device.type == "cuda" or torch.cpu._is_avx512_bf16_supported()
        if device.type == "cuda":
            torch.backends.cudnn.benchmark = True
            torch.backends.cuda.enable_cudnn_sdp(False)
        if compiled:
            # That fusion is reported to give wrong gradients in torch 2.11.
            self._loss = torch.compile(self.loss, dynamic=False, options={"triton.mix_order_reduction": False})

    def step(self, small: Tensor, large: Tensor, step: int, progress: float) -> Tensor:
        """Returns the loss, without waiting for the device."""
        self._squared.fill_(self._recipe.squared_at(progress))
        try:
            loss = self._backward(small, large)
        except BackendCompilerFailed as error:  # as without a C compiler
            logging.getLogger(__name__).warning("Training goes on uncompiled: %s", str(error).strip()[:500])
            self._loss = self.loss
            loss = self._backward(small, large)
        self.optimiser.step(self._recipe.rate_at(step, progress))
        return loss.detach()

    def _backward(self, small: Tensor, large: Tensor) -> Tensor:
        with torch.autocast(self._device.type, torch.bfloat16, enabled=self._half):
            loss = self._loss(small, large)
        torch.autograd.backward(loss)
        return loss

    def loss(self, small: Tensor, large: Tensor) -> Tensor:
        result = self.network(small)
        error = result - large
        luma = (error * self._luma).sum(1)
        rms = (0.75 * luma.square().mean((1, 2)) + 0.25 * error.square().mean((1, 2, 3)) + 1e-6).sqrt()
        each = torch.lerp(error.abs().mean((1, 2, 3)), rms, self._squared)
        each = torch.where(each < OUTLIER, each, OUTLIER * (1 + (each.clamp(min=OUTLIER) / OUTLIER).log()))
        loss = (each * self._shares).sum()
        if self._shifted:
            moved = self.network(small[: self._shifted].roll((SHIFT, SHIFT), (2, 3)))
            loss = loss + SEAM_WEIGHT * seams(result[: self._shifted], moved, self._recipe.scale)
        if self._perceptual:  # on the pictures alone: text and codes must gain no texture
            batch = self._recipe.batch
            loss = loss + self._recipe.perceptual * self._perceptual(result[:batch], large[:batch]).mean()
        return loss


def seams(result: Tensor, moved: Tensor, scale: int) -> Tensor:
    """The RMS of what changes when the input is rolled by `SHIFT`. It shows as patches the shape of the windows."""
    shift, first = SHIFT * scale, SHIFT_MARGIN * scale
    here, there = slice(first, -first - shift), slice(first + shift, -first)
    return ((result[..., here, here] - moved[..., there, there]).square().mean() + 1e-8).sqrt()


def _initial(recipe: Recipe, start: HDANet | None) -> HDANet:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(recipe.seed % 2**63)
        network = HDANet(recipe.scale, recipe.network)
    for parameter in network.tail.parameters():  # so that a new network starts as nearest-neighbour, without noise
        torch.nn.init.zeros_(parameter)
    if start:
        start = Checkpoint.of(start).with_scale(recipe.scale).network() if start.scale > recipe.scale else start
        for part in ("head", "trunk", "tail") if start.scale == recipe.scale else ("head", "trunk"):
            network.get_submodule(part).load_state_dict(start.get_submodule(part).state_dict())
    return network
