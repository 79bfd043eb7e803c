"""Pre-training, then joint training with the relativistic loss."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional

from omoptwin.nn.optim import Adam
from omoptwin.nn.stack import Batches
from omoptwin.nn.training import progress, require_finite, uniform
from omoptwin.studies.journeys.network import ClinicalGan, State
from omoptwin.studies.journeys.packing import Batch, Store, take
from omoptwin.studies.journeys.rollout import roll, select
from omoptwin.studies.journeys.shrinkage import SparseAdam, paces, prime, prime_hazard


@dataclass(frozen=True)
class Recipe:
    likelihood: bool
    width: int
    pretraining: int
    joint: int
    rate: float
    batch: int = 64
    average: float | None = None
    stride: int = 1
    """The auto-encoder, supervisor and auxiliary classifier learn at every such step."""
    adversarial: float = 1.0
    smoothing: float = 0.1
    """The paper's lambda: the supervised loss's weight for the encoder."""
    supervised: float = 1.0
    """Its eta: the same loss's weight for the generator."""
    auxiliary: float = 1.0
    """Its delta."""


def _squared(a: Tensor, b: Tensor) -> Tensor:
    return (a - b).square().mean(2)


class Trainer:
    def __init__(
        self,
        gan: ClinicalGan,
        recipe: Recipe,
        store: Store,
        rows: list[Tensor],
        rng: torch.Generator,
    ) -> None:
        """Each stacked model learns from its own `rows` of the store."""
        self.gan, self.recipe, self.store, self.rng = gan, recipe, store, rng
        self.batches = Batches(rows, rng)
        # The paper weights endings up to balance them with the visits that go on.
        balance = torch.stack([store.lengths[0, own].float().mean() - 1 for own in rows])[:, None]
        self.balance = torch.ones_like(balance) if recipe.likelihood else balance

        prime_hazard(gan, store, rows)
        z = prime(gan, store.pack(self.batches.draw(8 * recipe.batch)))
        noise = (recipe.batch / self.batches.counts[:, 0]).sqrt()
        rivals = {*gan.generator.parameters(), *gan.discriminator.parameters()}
        betas = (0.9 if recipe.likelihood else 0.5, 0.99)
        self.shared, self.generator = (
            SparseAdam(
                parameters,
                recipe.rate,
                own,
                average=recipe.average,
                z=z,
                noise=noise,
                paces=paces(gan),
            )
            for parameters, own in (
                ([p for p in gan.parameters() if p not in rivals], (0.9, 0.99)),
                (list(gan.generator.parameters()), betas),
            )
        )
        self.discriminator = Adam(gan.discriminator.parameters(), 0.003, (0.5, 0.99))

    def run(self, task: str) -> None:
        recipe = self.recipe
        total = recipe.pretraining + recipe.joint
        for step in progress(
            task, total, self.rng, self.shared, self.generator, self.discriminator
        ):
            loss = self._step(step, min(1, (step + 1) / 10, 0.1 + 1.5 * (1 - step / total)))
            if step % 20 == 0 or step == total - 1:
                require_finite(loss, task)
        for optimiser in (self.shared, self.generator) if recipe.average else ():
            optimiser.flat.copy_(optimiser.mean)

    def _step(self, step: int, pace: float) -> Tensor:
        gan, recipe = self.gan, self.recipe
        patients = self.batches.draw(recipe.batch)
        batch = self.store.pack(patients)
        state = gan.encode(batch)
        static = gan.static.features(batch.static).nan_to_num()
        loss = self._termination(batch, state) + gan.population.loss(batch.static, static).mean(1)
        if step % recipe.stride == 0:
            loss = loss + self._representation(batch, state)
        parameters, own = self.shared.parameters, len(self.shared.parameters)
        if recipe.likelihood:
            generator = gan.teacher_forced(batch, state, self.rng)
            loss = loss + batch.mean(gan.surprise(batch, state, generator))
        gradients = _gradients(loss, parameters + self.generator.parameters)
        shared, generating = gradients[:own], gradients[own:]

        joint = step >= recipe.pretraining and recipe.adversarial > 0
        if joint:
            state = {name: part.detach() for name, part in state.items()}
            contest = self._sampled if recipe.likelihood else self._latent
            fooling, judging = contest(batch, patients.gather(1, batch.order), state, step % 2 == 0)
            extra = _gradients(fooling, self.generator.parameters)
            generating = [a + b for a, b in zip(generating, extra, strict=True)]
            self.discriminator.step(judging, pace)
            loss = loss + fooling + judging
        self.shared.descend(shared, pace)
        if joint or recipe.likelihood:
            self.generator.descend(generating, pace)
        return loss.detach()

    def _representation(self, batch: Batch, state: State) -> Tensor:
        """The paper's losses L_R, L_S and L_A on real journeys."""
        gan, latent, fixed = self.gan, state["latent"], state["embedding"].detach()
        own = state["embedding"][:, : batch.sizes[0]]
        visits = gan.visit.loss(gan.decoder(batch, latent).mT, batch.values, likelihood=False)
        static = gan.static.loss(gan.static_decoder(own).mT, batch.static, likelihood=False)
        # The supervisor gets the whole gradient, and the encoder lambda times it.
        damped = latent.detach().lerp(latent, self.recipe.smoothing)
        smooth = _squared(gan.supervisor(batch, fixed, batch.shifted(damped)), damped)
        auxiliary = _squared(gan.auxiliary(batch.last(latent.detach())), own.detach())
        return batch.mean(visits + smooth) + (static + auxiliary).mean(1)

    def _termination(self, batch: Batch, state: State) -> Tensor:
        """The paper's L_T, over the competing endings."""
        gan, inputs = self.gan, [state["embedding"], state["latent"]]
        if not self.recipe.likelihood:
            inputs = [part.detach() for part in inputs]
        logits = gan.ending_logits(state | {"termination": gan.termination(batch, *inputs)})
        ends = batch.step == batch.lengths[:, batch.owner] - 1
        outcome = (batch.endings[:, batch.owner] + 1) * ends
        # A weight multiplies the odds that are learnt. Adding its log here keeps the network's own
        # logits calibrated; otherwise every simulated journey would end too soon.
        odds = functional.pad(self.balance.log().expand(-1, len(gan.dropout)), (1, 0))
        ending = functional.cross_entropy((logits + odds[:, None]).mT, outcome, reduction="none")
        return batch.mean(ending * self.balance.where(ends, 1))

    def _costs(
        self, batch: Batch, embedding: Tensor, real: Tensor, fake: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The generator's cost for each journey, and the discriminator's loss."""
        gan, recipe = self.gan, self.recipe
        lead = gan.discriminator(batch, embedding, real) - gan.discriminator(batch, embedding, fake)
        cost = functional.softplus(lead)
        if recipe.supervised:
            expected = gan.supervisor(batch, embedding, batch.shifted(fake))
            cost = cost + recipe.supervised * (expected - fake).square().sum(2)
        guess = gan.auxiliary(batch.last(fake))
        unlike = recipe.auxiliary * _squared(guess, embedding[:, : batch.sizes[0]])
        return batch.totals(cost) / batch.lengths + unlike, batch.mean(functional.softplus(-lead))

    def _latent(self, batch: Batch, _: Tensor, state: State, forced: bool) -> tuple[Tensor, Tensor]:
        """As published: generated latents, paired with the same patient's real ones."""
        gan, embedding, width = self.gan, state["embedding"], self.recipe.width
        if forced:
            fake = gan.generator.head(gan.teacher_forced(batch, state, self.rng)).tanh()
        else:

            def cell(inputs: Tensor, both: Tensor) -> Tensor:
                own, latent = both.chunk(2, 2)
                own = gan.generator.gru.step(own, inputs, latent, gan.noise(inputs, self.rng))
                return torch.cat([own, gan.generator.head(own).tanh()], 2)

            fake = batch.scan(cell, embedding, 2 * width)[..., width:]
        costs, judging = self._costs(batch, embedding, state["latent"], fake)
        return self.recipe.adversarial * costs.mean(1), judging

    def _sampled(
        self, batch: Batch, patients: Tensor, _: State, forced: bool
    ) -> tuple[Tensor, Tensor]:
        """The same contest on journeys as users get them: drawn visit by visit, then encoded.

        Categories and missing flags have no gradient, so the generator follows the score function.
        Both journeys of a pair are cut to the shorter, which favours neither.
        """
        gan, rng = self.gan, self.rng
        with torch.no_grad():
            known = 0
            state = gan.begin(batch.static)
            if forced:
                known = 1 + int(uniform(rng, 1) * batch.lengths.float().mean())
                prefix = batch.place(batch.lengths.clamp(max=known) - 1)
                state = select(gan.read(batch, rng), prefix)
            drawn = roll(gan, state, rng)
            real = self.store.pack(patients, batch.lengths.minimum(known + drawn.lengths))
            new, steps = real.step >= known, drawn.visits.shape[2]
            places = real.order[:, real.owner] * steps + (real.step - known).clamp(0, steps - 1)
            values = take(drawn.visits.flatten(1, 2), places).where(new[:, None], real.values)
            fake = replace(real, values=values)
            truth, state = gan.encode(real), gan.encode(fake)
        costs, judging = self._costs(real, truth["embedding"], truth["latent"], state["latent"])
        advantage = (costs - costs.mean(1, keepdim=True)).detach()
        surprise = fake.totals(
            gan.surprise(fake, state, gan.teacher_forced(fake, state, rng)) * new
        )
        fooling = -(advantage * surprise).sum(1) / fake.lengths.sum(1)
        return self.recipe.adversarial * fooling, judging


def _gradients(losses: Tensor, parameters: list[torch.nn.Parameter]) -> list[Tensor]:
    return list(
        torch.autograd.grad(losses.sum(), parameters, retain_graph=True, materialize_grads=True)
    )
