"""ClinicalGAN's six networks (Chandra et al. 2024), stacked.

As published, the generator turns noise into the next latent, and the decoder turns that into a
visit. With `likelihood`, the generator's state sets a distribution of the next visit, the noise
draws from it, and the encoder turns that visit into the next latent.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from omoptwin.nn.stack import MLP, Linear
from omoptwin.nn.training import normal
from omoptwin.studies.journeys.cells import VALUE
from omoptwin.studies.journeys.gru import Bidirectional, Gru, Recurrent
from omoptwin.studies.journeys.heads import Chain, Field, Layout
from omoptwin.studies.journeys.packing import Batch, take

State = dict[str, Tensor]
"""All that is known of journeys after a visit, each part as (models, rows, width)."""

STATIC_WIDTH = 8
NOISE = 8
VISIT_STEPS = (*range(2, 17), 20, 24, 32, 48, 64, 96, 128, 192, 256, 384)
TIME_STEPS = 12
MEMORY = 0.25
"""The least weight of a new visit in the running mean."""


@dataclass(frozen=True)
class Architecture:
    static: list[Field]
    visit: list[Field]
    dropout: list[bool]
    """Whether each kind of ending is a drop-out."""
    longest: int
    dated: bool
    """Calendar dates are hidden from the networks: new patients' dates are always later."""
    width: int
    likelihood: bool


class Networks(nn.Module):
    """What any generator of journeys has: the columns' layouts, and the training data's extent."""

    extent: Tensor
    """Each model's most visits, longest duration, and a duration that few journeys exceed."""
    schedule: Tensor
    """By the visit's number: its usual time since the first, and one over that time's spread."""
    skipped: Tensor
    """By the visit's number: each missing flag's mean, and 0 for the other features."""

    def __init__(self, design: Architecture, models: int, rng: torch.Generator) -> None:
        super().__init__()
        self.design = design
        self.static, self.visit = (
            Layout(models, f, rng.device) for f in (design.static, design.visit)
        )
        self.register_buffer("extent", torch.ones(models, 1, 3, device=rng.device))
        schedule = torch.zeros(models, design.longest + 2, 2, device=rng.device)
        self.register_buffer("schedule", schedule)
        self.register_buffer(
            "skipped", schedule.new_zeros(*schedule.shape[:2], self.visit.inputs[-1])
        )


class Generator(nn.Module):
    def __init__(self, gan: "ClinicalGan", models: int, rng: torch.Generator) -> None:
        super().__init__()
        width, likelihood = gan.design.width, gan.design.likelihood
        self.gru = Gru(models, STATIC_WIDTH + width + (0 if likelihood else NOISE), width, rng)
        if likelihood:
            self.first = Chain(gan.visit, width + gan.static.inputs[-1])
            self.later = Chain(gan.visit, width + gan.context)
        else:
            self.head = Linear(models, width, width, rng)


class ClinicalGan(Networks):
    def __init__(self, design: Architecture, models: int, rng: torch.Generator) -> None:
        super().__init__(design, models, rng)
        width, static, visit = design.width, self.static.inputs[-1], self.visit.inputs[-1]
        self.visit_steps = torch.tensor(
            [step for step in VISIT_STEPS if step < design.longest], device=rng.device
        )
        self.time_steps = torch.arange(1, TIME_STEPS + 1, device=rng.device) / TIME_STEPS
        self.context = 2 * visit + 5 + len(self.visit_steps) + TIME_STEPS + static
        self.final_visit = 2 * visit + 2
        """Where the context says that no training patient had more visits."""
        self.visible = torch.ones(static, device=rng.device)
        self.visible[self.static.inputs[-2] :] = not design.dated
        self.dropout = torch.tensor(design.dropout, device=rng.device)
        joined, endings = STATIC_WIDTH + width, len(design.dropout)

        self.static_encoder = MLP(models, [static, width, STATIC_WIDTH], rng, torch.tanh)
        self.encoder = Gru(models, STATIC_WIDTH + visit + 2, width, rng)
        self.static_decoder = MLP(models, [STATIC_WIDTH, width, self.static.outputs[-1]], rng)
        self.decoder = Recurrent(models, width, width, self.visit.outputs[-1], rng)
        self.supervisor = Recurrent(models, joined, width, width, rng)
        self.termination = Gru(models, joined, width, rng)
        self.hazard = Linear(models, width + self.context * design.likelihood, 1 + endings, rng)
        self.generator = Generator(self, models, rng)
        self.discriminator = Bidirectional(models, joined, width, rng)
        self.auxiliary = MLP(models, [width, width, STATIC_WIDTH], rng)
        self.population = Chain(self.static, 0)
        """Not in the paper, which takes the static columns as given: draws new patients."""

    def embed(self, static: Tensor) -> State:
        features = self.static.features(static).nan_to_num() * self.visible
        return {"static": features, "embedding": self.static_encoder(features).tanh()}

    # The memory is the last known features, their running mean, the visit's number and the time
    # since the first visit. It hands the heads what a GRU would need many patients to learn.

    def _news(self, values: Tensor) -> Tensor:
        gap = values[..., :1].mT
        elapsed = (self.visit.look_up(VALUE, 0, gap) * ~gap.isnan()).mT
        return torch.cat([self.visit.features(values), elapsed], 2)

    def _remember(self, news: Tensor, memory: Tensor) -> Tensor:
        features, gap = news.tensor_split([-1], 2)
        known, mean, count, elapsed = memory.split([features.shape[2]] * 2 + [1, 1], 2)
        known, count = known.where(features.isnan(), features), count + 1
        mean = mean.lerp(known, count.reciprocal().clamp_(min=MEMORY))
        return torch.cat([known, mean, count, elapsed + gap], 2)

    def known(self, memory: Tensor) -> Tensor:
        return memory[..., : self.visit.inputs[-1]]

    def _clock(self, memory: Tensor) -> Tensor:
        count, elapsed = memory[..., -2:-1], memory[..., -1:]
        return torch.cat(
            [count.log() - 1, (2 * elapsed / self.extent[..., 2:]).clamp(max=3) - 1], 2
        )

    def _context(self, memory: Tensor, static: Tensor) -> Tensor:
        """Steps in the visit's number and in time let a linear head follow any schedule."""
        count, elapsed = memory[..., -2:-1], memory[..., -1:] / self.extent[..., 2:]
        steps = [
            count >= self.extent[..., :1],
            count >= self.visit_steps,
            elapsed >= self.time_steps,
        ]
        # A visit that is early or late for its number brings the next one back to the schedule.
        number = memory[..., -2].long().clamp(max=self.design.longest + 1)
        usual, sharpness = take(self.schedule, number).chunk(2, 2)
        late = ((memory[..., -1:] - usual) * sharpness).clamp(-2, 2)
        # A measure that is taken off schedule, or left out against it, often marks an early exit.
        known, mean = memory[..., :-2].chunk(2, 2)
        known = known - take(self.skipped, number)
        return torch.cat([known, mean, self._clock(memory), *steps, late, late.abs(), static], 2)

    def encode(self, batch: Batch) -> State:
        """The encoder's part of the state after each visit."""
        state = {name: batch.spread(rows) for name, rows in self.embed(batch.static).items()}
        memory = batch.scan(self._remember, self._news(batch.values), 2 * self.visit.inputs[-1] + 2)
        latent = self.encoder(batch, state["embedding"], self.known(memory), self._clock(memory))
        context = self._context(memory, state["static"])
        return state | {"memory": memory, "context": context, "latent": latent}

    def noise(self, like: Tensor, rng: torch.Generator) -> Tensor:
        return like[..., :0] if self.design.likelihood else normal(rng, *like.shape[:2], NOISE)

    def teacher_forced(self, batch: Batch, state: State, rng: torch.Generator) -> Tensor:
        """The generator's state at each visit, having read the real latents before it."""
        latent = state["latent"]
        inputs = state["embedding"], batch.shifted(latent), self.noise(latent, rng)
        return self.generator.gru.forward(batch, *inputs)

    def read(self, batch: Batch, rng: torch.Generator) -> State:
        """The state after each visit, from which `advance` can go on."""
        state = self.encode(batch)
        state["generator"] = self.teacher_forced(batch, state, rng)
        state["termination"] = self.termination(batch, state["embedding"], state["latent"])
        if not self.design.likelihood:
            state["decoder"] = self.decoder.first(batch, state["latent"])
        return state

    def surprise(self, batch: Batch, state: State, generator: Tensor) -> Tensor:
        """The negative log-likelihood of each visit, given those before it."""
        first, later = slice(batch.sizes[0]), slice(batch.sizes[0], None)
        values, known = batch.values, self.known(state["memory"])
        parts = [
            chain.loss(values[:, places], known[:, places], generator[:, places], context)
            for chain, places, context in (
                (self.generator.first, first, state["static"][:, first]),
                (self.generator.later, later, batch.before(state["context"])),
            )
        ]
        return torch.cat(parts, 1)

    def ending_logits(self, state: State) -> Tensor:
        """For another visit, then for each ending. The reasons for drop-out share one more term."""
        inputs = [state["termination"], *[state["context"]] * self.design.likelihood]
        shared, own = self.hazard(torch.cat(inputs, 2)).tensor_split([1], 2)
        return torch.cat([torch.zeros_like(shared), own + shared * self.dropout], 2)

    def begin(self, static: Tensor) -> State:
        """The state before the first visit. It has no `context`."""
        state = self.embed(static)
        for name in [
            "latent",
            "generator",
            "termination",
            *["decoder"] * (not self.design.likelihood),
        ]:
            state[name] = static.new_zeros(*static.shape[:2], self.design.width)
        return state | {
            "memory": static.new_zeros(*static.shape[:2], 2 * self.visit.inputs[-1] + 2)
        }

    def advance(self, state: State, rng: torch.Generator) -> tuple[Tensor, State]:
        """One more visit, and the state after it."""
        new, embedding, first = dict(state), state["embedding"], "context" not in state
        inputs = embedding, state["latent"], self.noise(embedding, rng)
        new["generator"] = self.generator.gru.step(state["generator"], *inputs)
        no_gap = torch.full_like(embedding[..., : int(first)], torch.nan)
        if self.design.likelihood:
            chain = self.generator.first if first else self.generator.later
            context = new["generator"], state["static" if first else "context"]
            values = chain.draw(no_gap, self.known(state["memory"]), rng, *context)
        else:
            new["latent"] = self.generator.head(new["generator"]).tanh()
            new["decoder"] = self.decoder.first.step(state["decoder"], new["latent"])
            values = self.visit.read_out(self.decoder.head(new["decoder"]).mT, rng)
            values[..., : int(first)] = no_gap
        memory = new["memory"] = self._remember(self._news(values), state["memory"])
        if self.design.likelihood:
            inputs = embedding, self.known(memory), self._clock(memory)
            new["latent"] = self.encoder.step(state["latent"], *inputs)
        new["termination"] = self.termination.step(state["termination"], embedding, new["latent"])
        new["context"] = self._context(memory, state["static"])
        return values, new

    def within(self, state: State) -> Tensor:
        """Whether the latest visit is no later, by number and time, than any seen in training."""
        return (state["memory"][..., -2:] <= self.extent[..., :2]).all(2)

    def draw_static(self, given: Tensor, rng: torch.Generator) -> Tensor:
        """Completes rows of static scores."""
        unknown = given.new_zeros(*given.shape[:2], self.static.inputs[-1])
        return self.population.draw(given, unknown, rng)
