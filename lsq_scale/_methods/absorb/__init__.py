"""Fixed effects, absorbed without dummies. `passes.absorb` is the way in."""
