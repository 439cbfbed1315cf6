"""A second, harder simulator, on which the rankings of ``infer_network`` were developed.

It imitates the kind of data in the DREAM4 challenge: a few regulators with many targets,
feed-forward loops, Hill kinetics, molecular noise that passes along the edges, and array noise.
"""

import numpy as np

MOLECULAR_NOISE = 0.05
LEAK = 0.02
STEPS, TIME_STEP = 80, 0.2


class HillNetwork:
    def __init__(self, seed, n_genes=100):
        self.rng = rng = np.random.default_rng(seed)
        self.gold = _draw_edges(n_genes, rng)
        self.source, target = np.nonzero(self.gold)
        self.threshold = rng.uniform(0.01, 1, len(target))
        self.steepness = np.clip(np.abs(rng.normal(2, 2, len(target))), 1, 10)
        self.blocks = rng.random(len(target)) < 0.25
        # A gene's inputs form modules, each active when its factors bind and its blockers do not.
        slot = rng.integers(self.gold.sum(axis=0)[target])
        keys, first, module = np.unique(target * n_genes + slot, True, True)
        self.blocks[first] = False
        self.members = np.eye(len(keys))[module]
        effect = rng.uniform(0.25, 1, len(keys)) * rng.choice([-1, 1], len(keys))
        self.effects = np.eye(n_genes)[keys // n_genes] * effect[:, None]
        up, down = self.effects.clip(min=0).sum(axis=0), -self.effects.clip(max=0).sum(axis=0)
        low = rng.uniform(0, 0.2, n_genes)
        self.basal = np.select([up == 0, down == 0], [1, low], rng.uniform(0.25, 0.75, n_genes))
        self.basal[up + down == 0] = rng.uniform(0.4, 1, np.sum(up + down == 0))
        stretch_up = np.maximum(1, (1 - self.basal) / np.maximum(up, 1e-9))
        stretch_down = np.maximum(1, (self.basal - low) / np.maximum(down, 1e-9))
        self.effects *= np.where(self.effects > 0, stretch_up, stretch_down)

    def panel(self):
        """Return one knockout and one knockdown of each gene, and a wild type."""
        eye = np.eye(len(self.gold))
        rates = np.vstack([1 - eye, 1 - eye / 2, np.ones(len(eye))])
        return self._measure(rates, self.basal), [*range(len(eye)), *range(len(eye)), None]

    def multifactorial(self, n_samples=100):
        """Return arrays in which the basal rate of every gene is slightly changed."""
        shifts = self.rng.normal(0, 0.2, (n_samples, len(self.gold)))
        return self._measure(np.ones_like(shifts), np.clip(self.basal + shifts, 0, 1))

    def _measure(self, rates, basal):
        rna = rates * 0.5
        protein = rna.copy()
        for _ in range(STEPS):
            odds = (protein[:, self.source] / self.threshold) ** self.steepness
            bound = np.where(self.blocks, 1, odds) / (1 + odds)
            active = np.exp(np.log(bound + 1e-300) @ self.members)
            made = rates * np.clip(basal + active @ self.effects, LEAK, 1)
            rna, protein = self._step(rna, made), self._step(protein, rna)
        spread = np.sqrt(0.001 + 0.69 / (1 + rna / 0.01))
        return rna * np.exp(spread * self.rng.standard_normal(rna.shape))

    def _step(self, level, made):
        shake = np.sqrt((made + level) * TIME_STEP) * self.rng.standard_normal(level.shape)
        return np.maximum(level + TIME_STEP * (made - level) + MOLECULAR_NOISE * shake, 0)


def _draw_edges(n_genes, rng):
    """Return about two edges a gene, mostly from earlier to later genes."""
    n_regulators = int(n_genes * rng.uniform(0.25, 0.5))
    pull = rng.permutation(np.arange(1, n_regulators + 1) ** -rng.uniform(0.7, 1.1))
    gold = np.zeros((n_genes, n_genes), dtype=bool)
    wanted = n_genes * rng.uniform(1.7, 2.5)
    while gold.sum() < wanted:
        source = rng.choice(n_regulators, p=pull / pull.sum())
        two_steps_away = np.flatnonzero(gold[gold[source]].any(axis=0))
        if len(two_steps_away) and rng.random() < 0.3:
            target = rng.choice(two_steps_away)
        else:
            target = rng.integers(0 if rng.random() < 0.15 else source, n_genes)
        gold[source, target] |= source != target
    return gold
