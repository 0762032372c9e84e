"""Fusing neighbours: along a chromosome, and across a photograph."""

import matplotlib.pyplot as plt
import numpy as np
from common import full_size, report, save, simulated
from sklearn.datasets import load_sample_image

import riata as ri

if (table := full_size("cgh_gbm.csv")) is not None:
    y = table["log_ratio"].to_numpy()
else:
    rng = simulated("copy number along a chromosome")
    y = np.repeat([0, 3, 0, -0.8, 0, 1.2, 0], [90, 20, 240, 200, 250, 40, 150]) + rng.normal(0, 0.45, 990)
fit = ri.fused_signal(y, sparsity=0.05).fit(3)
report(f"{len(fit.segments)} segments, {np.mean(fit.coef == 0):.0%} of probes exactly normal", fit)

print("Data: the photograph china.jpg by danielbuechele (CC BY 2.0), as shipped in scikit-learn")
clean = load_sample_image("china.jpg")[60:316, 80:336].mean(axis=2) / 255
noisy = clean + np.random.default_rng(0).normal(0, 0.15, clean.shape)
smooth = ri.total_variation(noisy).fit(0.08)
errors = [np.sqrt(np.mean((image - clean) ** 2)) for image in (noisy, smooth.coef)]
report(f"Denoising cuts the error from {errors[0]:.3f} to {errors[1]:.3f}", smooth)

figure, axes = plt.subplot_mosaic("aaa;bcd", figsize=(11, 7), height_ratios=[2, 3], layout="constrained")
fit.plot(axes["a"]).set(xlabel="position along the genome", ylabel="log copy-number ratio")
for key, title, image in zip(
    "bcd", ("original", "noisy", "total variation"), (clean, noisy, smooth.coef), strict=True
):
    axes[key].imshow(image, cmap="gray", vmin=0, vmax=1)
    axes[key].set(title=title, xticks=[], yticks=[])
save(figure)
