"""torch's Muon for the weight matrices and its Adam for the vectors, stepped as one."""

from collections import defaultdict

import torch
from torch import Tensor, nn

WEIGHT_DECAY = 0.02


class Optimiser:
    """The network must be on its device and in channels-last layout, and stay so."""

    def __init__(self, network: nn.Module) -> None:
        # Muon takes only matrices, so it steps flat views that share the convolutions' memory.
        self._matrices = [(p, p.detach().movedim(1, -1).view(len(p), -1)) for p in network.parameters() if p.dim() > 1]
        views, vectors = [view for _, view in self._matrices], [p for p in network.parameters() if p.dim() == 1]
        self._network = network
        # α and β start at 0, so attention's first gradients are far below the usual epsilons.
        self._parts: dict[str, torch.optim.Optimizer] = {
            "muon": torch.optim.Muon(views, weight_decay=WEIGHT_DECAY, eps=1e-12, adjust_lr_fn="match_rms_adamw"),
            "adam": torch.optim.Adam(vectors, betas=(0.95, 0.99), eps=1e-12),
        }

    def step(self, rate: float) -> None:
        """Apply the network's gradients, and clear them."""
        for parameter, view in self._matrices:
            assert parameter.grad is not None
            view.grad = parameter.grad.movedim(1, -1).reshape_as(view)
        for part in self._parts.values():
            part.param_groups[0]["lr"] = rate
            part.step()
        self._network.zero_grad()

    def tensors(self) -> dict[str, Tensor]:
        """The whole state, under names like `muon.3.momentum_buffer`."""
        return {
            f"{name}.{index}.{key}": tensor
            for name, part in self._parts.items()
            for index, state in part.state_dict()["state"].items()
            for key, tensor in state.items()
        }

    def restore(self, tensors: dict[str, Tensor]) -> None:
        states: dict[str, dict[int, dict[str, Tensor]]] = defaultdict(dict)
        for label, tensor in tensors.items():
            name, index, key = label.split(".")
            states[name].setdefault(int(index), {})[key] = tensor
        for name, part in self._parts.items():
            part.load_state_dict(part.state_dict() | {"state": states[name]})
