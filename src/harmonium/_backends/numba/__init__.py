"""The fast CPU back end: vector instructions and threads, on bit-packed states.

States are 0 or 1 and mostly 0, so a product with the weights is a sum of a few weight rows.

- The weights and their transpose are both kept, in aligned tiles 64 columns wide.
- `vector.py` adds a type of 64 floats, which LLVM splits for the CPU at hand. Each use of AVX-512
  has a portable version that gives the same bits.
- A half-step adds the rows of the set bits, applies the sigmoid and draws, in one pass. The
  gradient, the optimiser and the transpose are one pass over each 64 x 64 block.
- A model of binary units or spins, with 2,048 weights or more, runs its chains on 16-bit copies.
  Their largest weight is at most 2,047 units, so that sixteen add up without overflow. They are a
  pure function of the float32 weights, so a checkpoint needs nothing more.
- Sums of those copies are exact, so a Gibbs step can add only the units that flipped, or look up
  four units at once (`sums.py`).
- Training's chains share their noise (`chains.py`), and many updates run in one call (`fused.py`).
  Chains for AIS and `sample` are independent (`annealing.py`), and end on the float32 weights.
- Categories and mixed columns are drawn 64 rows at a time, with a row in each lane (`columns.py`).
- With other units, training's dense products are *rough*: states have 14 bits and weights 13.
- Kernels are chosen by counted density and never by timing, and every sum has a fixed order, so
  results repeat. BLAS promises neither, so training holds it to one thread or does without.
- `threads.py` has its own team, since GNU OpenMP hangs in a forked child.
- A ReLU draw is within 4e-5 of the exact quantile near zero, and far below zero within 0.2% of the
  unit's mean.
- A new kernel must also be called in `everything.py`, for `harmonium compile`.
"""
