import numpy as np
import pytest
import torch

from omoptwin.errors import InputError
from omoptwin.nn.optim import Adam, RMSProp
from omoptwin.nn.stack import MLP, Batches, Best, restore, weights
from omoptwin.nn.training import generator, normal, require_finite
from omoptwin.nn.wasserstein import Critic


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (
            lambda p, r: Adam(p, r, decay=0.1),
            lambda p, r: torch.optim.AdamW(p, r, weight_decay=0.1),
        ),
        (RMSProp, torch.optim.RMSprop),
    ],
)
def test_each_stacked_model_trains_as_torch_trains_it_alone(ours, theirs):
    rng, rates = generator(0), [1e-3, 2e-2]
    stack, x, y = MLP(2, [3, 5, 1], rng), normal(rng, 2, 16, 3), normal(rng, 2, 16, 1)
    singles = [MLP(1, [3, 5, 1], rng) for _ in rates]
    for index, (single, rate) in enumerate(zip(singles, rates, strict=True)):
        restore(single, weights(stack, [index]))
        optimiser = theirs(single.parameters(), rate)
        for _ in range(10):
            optimiser.zero_grad()
            (single(x[[index]]) - y[index]).square().mean().backward()
            optimiser.step()
    optimiser = ours(stack.parameters(), rates)
    for _ in range(10):
        optimiser.step((stack(x) - y).square().mean((1, 2)))
    for index, single in enumerate(singles):
        torch.testing.assert_close(stack(x)[index], single(x[[index]])[0], atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize(("slope", "lp", "gp"), [(0.5, 0, 2.5), (3, 40, 40)])
def test_penalties_of_a_linear_critic(slope, lp, gp):
    rng = generator(0)
    critic = Critic(2, 3, [], rng, norm=False)
    # The condition's weight is large, and must not count towards the slope.
    critic.linears[0].weight.data[:] = torch.tensor([[0.6 * slope], [0.8 * slope], [9]])
    x, conditions = normal(rng, 2, 8, 2), normal(rng, 2, 8, 1)
    kinds = {"weight": torch.tensor([[10.0]]), "one_sided": torch.tensor([[True], [False]])}
    assert critic.loss(x, x, conditions, rng, **kinds).tolist() == pytest.approx([lp, gp], abs=1e-4)


@pytest.mark.parametrize("conditions", [0, 3])
@pytest.mark.parametrize("hidden", [[7], [8, 6, 5]])
def test_written_out_gradients_equal_autograd(conditions, hidden):
    rng = generator(0)
    critic = Critic(4, 5 + conditions, hidden, rng, norm=False)
    for parameter in critic.parameters():
        parameter.data *= 3
    batch = [normal(rng, 4, 32, size) for size in (5, 5, conditions)]
    kinds = {
        "weight": torch.tensor([[1.0], [10], [0.1], [5]]),
        "one_sided": torch.tensor([[True], [True], [False], [False]]),
    }
    losses = critic.loss(*batch, generator(1), **kinds)
    expected = torch.autograd.grad(losses.sum(), list(critic.parameters()))
    for ours, theirs in zip(critic.gradients(*batch, generator(1), **kinds), expected, strict=True):
        torch.testing.assert_close(ours.flatten(1), theirs.flatten(1), atol=1e-4, rtol=1e-3)


def test_batches_come_from_each_models_own_rows():
    batches = Batches([torch.tensor([5, 6]), torch.tensor([1, 2, 3, 4])], generator(0))
    assert [set(rows.tolist()) for rows in batches.draw(200)] == [{5, 6}, {1, 2, 3, 4}]
    assert batches.mean(batches.rows.float() + 1).tolist() == [6.5, 3.5]


def test_best_keeps_each_models_own_moment():
    flat = torch.zeros(2, 1)
    best = Best(flat)
    for losses in ([3.0, 1.0], [2.0, 2.0], [4.0, np.nan]):
        flat += 1
        best.offer(torch.tensor(losses))
    best.restore()
    assert flat.tolist() == [[2], [1]]


def test_a_non_finite_loss_stops_training():
    with pytest.raises(InputError, match="no longer a finite number"):
        require_finite(torch.tensor([1.0, np.inf]), "Training")


@pytest.mark.skipif(torch.cuda.is_available(), reason="There is a GPU")
def test_an_absent_gpu_is_an_error_only_when_asked_for():
    assert generator(1, "auto").device.type == "cpu"
    with pytest.raises(InputError, match="finds no GPU"):
        generator(1, "cuda")
