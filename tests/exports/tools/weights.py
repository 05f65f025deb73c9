"""Random weights that show a fault."""

import torch


def with_random_weights(kind, *arguments, **settings):
    torch.manual_seed(0)
    model = kind(*arguments, **settings)
    with torch.no_grad():
        # As initialised, weights are too small, and gains and biases too even, to show a fault.
        for weight in model.parameters():
            if weight.ndim > 1:
                inputs = weight[0].numel() if weight.ndim == 4 else weight.shape[-1]
                weight.normal_(std=inputs**-0.5)
            else:
                weight.add_(0.1 * torch.randn_like(weight))
    return model.eval()
