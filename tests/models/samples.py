"""Small checkpoints of other people's architectures. Their weights are random, and look as far as trained ones."""

import numpy as np
import spandrel
import torch
from safetensors.torch import save_file
from spandrel.architectures import ESRGAN, SPAN, Compact


def compact(scale=4, layers=20, channels=3):
    network = Compact.Compact(num_in_ch=channels, num_out_ch=channels, num_feat=8, num_conv=layers, upscale=scale)
    convolutions = [layer for layer in network.body if isinstance(layer, torch.nn.Conv2d)]
    with torch.no_grad():
        for layer in convolutions[1:-1]:  # each hands half of the features on to a neighbour, in both directions
            layer.weight *= 0.05
            for channel in range(8):
                layer.weight[channel, channel, 1, 2 * (channel % 2)] += 1
            layer.bias.fill_(0.05)
        convolutions[-1].weight *= 0.1
        convolutions[-1].bias.zero_()
    return network


def fill(folder):
    """Gives the scale of each id."""
    folder.mkdir(exist_ok=True)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        torch.save({"params_ema": compact().state_dict()}, folder / "4x-Compact.pth")
        torch.save(compact(2, 2, channels=1).state_dict(), folder / "grey.pth")
        torch.save(compact(8, 1).state_dict(), folder / "eight.pth")
        span = SPAN.SPAN(num_in_ch=3, num_out_ch=3, feature_channels=8, upscale=3)
        save_file({name: tensor.half() for name, tensor in span.state_dict().items()}, folder / "span.safetensors")
        torch.save(ESRGAN.ESRGAN(num_filters=8, num_blocks=1, scale=2).state_dict(), folder / "esrgan.pth")
    return {"4x-Compact": 4, "grey": 2, "eight": 8, "span": 3, "esrgan": 2}


def untiled(path, pixels):
    """As spandrel's own users run it."""
    model = spandrel.ModelLoader().load_from_file(path).float().eval()
    large = model(torch.from_numpy(np.array(pixels))[None].permute(0, 3, 1, 2) / 255)
    return (large[0] * 255).round().byte().permute(1, 2, 0).numpy()
